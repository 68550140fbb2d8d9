package netlist

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/weirflow/weir/internal/bounded"
	"github.com/weirflow/weir/pipelines/internal/config"
)

const (
	maxPages     = 50_000
	maxRedirects = 10
	maxListSize  = config.Size(2 << 30) // all pages together; NetBox writes about 1 kB a prefix
)

// Parser returns a page's rows, and its link to the next page if it has one.
type Parser[T any] func(name string, body []byte) (rows []T, next string, err error)

// Fetch reads every page of a list. It gives all or nothing.
func Fetch[T any](ctx context.Context, source config.HTTPSource, parse Parser[T]) ([]T, error) {
	page, err := url.Parse(source.URL)
	if err != nil {
		return nil, err
	}
	tls, err := source.TLS.Client()
	if err != nil {
		return nil, fmt.Errorf("tls.%w", err)
	}
	p := &pager[T]{
		parse:         parse,
		client:        &http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: tls}, CheckRedirect: checkRedirect},
		authorization: string(source.Authorization),
		budget:        int64(maxListSize),
	}
	defer p.client.CloseIdleConnections()
	var all []T
	for seen := map[string]bool{}; !seen[page.String()] && len(seen) < maxPages; {
		seen[page.String()] = true
		entries, next, err := p.read(ctx, page, fmt.Sprintf("page %d", len(seen)))
		if all = append(all, entries...); err != nil {
			return nil, err
		}
		if len(all) > maxRows {
			return nil, errTooManyRows
		}
		if next == "" && len(all) == 0 { // more likely a lost permission or a wrong filter than the truth
			return nil, errors.New("the list is empty")
		}
		if next == "" {
			return all, nil
		}
		link, err := page.Parse(next)
		if err != nil {
			return nil, fmt.Errorf("page %d: its link to the next is not a URL", len(seen))
		}
		// Behind a proxy, a server often names itself wrongly. Staying on the
		// configured host also keeps the credentials from going anywhere else.
		link.Scheme, link.Host = page.Scheme, page.Host
		page = link
	}
	return nil, fmt.Errorf("its pages repeat, or are more than %d", maxPages)
}

// checkRedirect keeps secrets out of a redirected request. The library already
// withholds Authorization from other domains, but not from plain HTTP.
func checkRedirect(next *http.Request, earlier []*http.Request) error {
	if len(earlier) >= maxRedirects {
		return fmt.Errorf("the server redirects more than %d times", maxRedirects)
	}
	next.Header.Del("Referer") // the URL's query may hold a token
	if earlier[0].URL.Scheme == "https" && next.URL.Scheme != "https" {
		next.Header.Del("Authorization")
	}
	return nil
}

type pager[T any] struct {
	parse         Parser[T]
	client        *http.Client
	authorization string
	budget        int64 // bytes
}

var nextLink = regexp.MustCompile(`<([^>]*)>[^,<]*;\s*rel="?next\b`)

func (p *pager[T]) read(ctx context.Context, page *url.URL, name string) (_ []T, next string, _ error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, page.String(), nil)
	if err != nil {
		return nil, "", err
	}
	request.Header.Set("Accept", "application/json, text/csv;q=0.9, */*;q=0.1")
	request.Header.Set("User-Agent", "Weir (github.com/weirflow/weir)") // public lists refuse a library's default
	if p.authorization != "" {
		request.Header.Set("Authorization", p.authorization)
	}
	response, err := p.client.Do(request)
	if err != nil {
		// Unwrapping drops the URL, whose query may hold a token.
		return nil, "", fmt.Errorf("%s: %w", name, errors.Unwrap(err))
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, "", fmt.Errorf("%s: the server answers %s", name, response.Status)
	}
	body, err := bounded.Read(response.Body, response.ContentLength, MaxSize)
	if err != nil {
		return nil, "", fmt.Errorf("%s: %w", name, err)
	}
	if p.budget -= int64(len(body)); p.budget < 0 {
		return nil, "", fmt.Errorf("the list is larger than the limit of %v", maxListSize)
	}
	entries, next, err := p.parse(name, body)
	if link := nextLink.FindStringSubmatch(strings.Join(response.Header.Values("Link"), ",")); link != nil {
		next = link[1]
	}
	return entries, next, err
}
