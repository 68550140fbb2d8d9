package api

import (
	"context"
	"errors"

	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/query/request"
	"github.com/weirflow/weir/internal/whatif"
)

// routeReader returns the database as a reader of whole tables. Weir's own is one.
func (a *API) routeReader() (whatif.RouteReader, error) {
	if reader, is := a.Engine.Database.(whatif.RouteReader); is {
		return reader, nil
	}
	return nil, errors.New("this console does not offer that")
}

func (a *API) whatIf(r *request.Request) work[*query.WhatIf] {
	q := r.WhatIf()
	return func(ctx context.Context) (_ *query.WhatIf, err error) {
		if q.Routes, err = a.routeReader(); err != nil {
			return nil, err
		}
		return a.Engine.WhatIf(ctx, q, r.Now)
	}
}
