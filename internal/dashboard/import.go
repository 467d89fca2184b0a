package dashboard

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/cli/importer"
	"github.com/hooklog/hooklog/producers/client"
)

// importPage shows what an import did, or on a dry run would do.
type importPage struct {
	*pageRequest
	DryRun   bool
	Results  []importer.Result
	Problems []string
}

func importRecords(v *pageRequest) error {
	if err := v.authorize(domain.Manage); err != nil {
		return err
	}
	page := importPage{pageRequest: v, DryRun: !v.Form.Has("confirmed")}
	if v.isPost() {
		var err error
		if page.Results, err = page.run(); err != nil {
			v.status, page.Problems = http.StatusUnprocessableEntity, strings.Split(err.Error(), "\n")
		} else if !page.DryRun {
			v.Form.Del("records") // they hold secrets, and are no longer needed
		}
	}
	return v.render("import", "Import", page)
}

// run is hooklog import, with the caller's own token.
func (p importPage) run() ([]importer.Result, error) {
	file, err := importer.Read([]byte(unixLines(p.Form.Get("records"))))
	if err != nil {
		return nil, err
	}
	c, err := client.New(client.Config{URL: "http://localhost", Token: p.session.Token, RetryFor: client.Never, Transport: inProcess{p.d.API}})
	if err != nil {
		return nil, err
	}
	return file.Import(p.ctx, c, importer.Options{DryRun: p.DryRun, Update: p.Form.Has("update"), Schemes: p.services.Verification.GetSchemes(), Step: func() {}})
}

// Count returns how many records came to one of the actions.
func (p importPage) Count(actions ...importer.Action) (n int64) {
	for _, r := range p.Results {
		if slices.Contains(actions, r.Action) {
			n++
		}
	}
	return n
}

// inProcess hands requests to a handler, with no connection.
type inProcess struct{ handler http.Handler }

func (t inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	if r = r.Clone(r.Context()); r.Body == nil {
		r.Body = http.NoBody
	}
	defer r.Body.Close()
	a := &responseRecorder{header: http.Header{}, status: http.StatusOK}
	t.handler.ServeHTTP(a, r)
	return &http.Response{StatusCode: a.status, Header: a.header, Body: io.NopCloser(a), Request: r}, nil
}

type responseRecorder struct {
	bytes.Buffer
	header http.Header
	status int
}

func (a *responseRecorder) Header() http.Header    { return a.header }
func (a *responseRecorder) WriteHeader(status int) { a.status = status }
