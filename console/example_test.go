package console_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/weirflow/weir/console"
	"github.com/weirflow/weir/schemas"
)

// noRows stands in for a ClickHouse client.
type noRows struct{}

func (noRows) Select(context.Context, string, map[string]string, map[string]any, func([]any) error) error {
	return nil
}

// A Console is an http.Handler. This one has a password.
func Example() {
	columns, err := schemas.FlowColumns(nil, nil)
	if err != nil {
		log.Fatal(err)
	}
	handler := console.New(console.Config{Database: noRows{}, Columns: columns, Access: console.Access{Password: "sesame"}})
	for _, password := range []string{"guess", "sesame"} {
		request, response := httptest.NewRequest(http.MethodGet, "http://localhost/api/v1/openapi.json", nil), httptest.NewRecorder()
		request.SetBasicAuth("ann", password)
		handler.ServeHTTP(response, request)
		fmt.Println(password, response.Code)
	}
	// Output:
	// guess 401
	// sesame 200
}
