package cli

import (
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/hooklog/hooklog/internal/cli/console"
	"github.com/hooklog/hooklog/internal/cli/importer"
)

func (c *importCmd) runSvix(s *session) ([]importer.Result, error) {
	if source, err := url.Parse(strings.TrimSpace(c.FromSvix)); err != nil || source.Host == "" || (source.Scheme != "http" && source.Scheme != "https") {
		return nil, fail(exitUsage, "--from-svix must be the Svix server's URL, such as https://api.us.svix.com")
	}
	if strings.TrimSpace(c.SvixToken) == "" {
		return nil, fail(exitUsage, "--from-svix needs a Svix API token; set SVIX_AUTH_TOKEN, or give --svix-token")
	}
	schemes, err := c.load()
	if err != nil {
		return nil, err
	}
	if err := s.persist(time.Minute); err != nil {
		return nil, err
	}
	var bar console.Progress
	defer func() { bar.Clear() }()
	return importer.SvixImport{
		Source: importer.SvixClient{URL: c.FromSvix, Token: c.SvixToken},
		Target: importer.SvixClient{URL: s.config.URL, Token: s.config.Token, Transport: s.config.Transport},
		Client: s.client, Options: importer.Options{DryRun: c.DryRun, Update: c.Update, Schemes: schemes},
		Progress: func(phase string, done, total int) {
			if done == 1 {
				bar.Clear()
				bar = s.Progress(phase, int64(total))
			}
			bar.Add(1)
		},
	}.Run(s.ctx)
}

var svixImportTable = console.Table[importer.Result]{Header: "ACTION OBJECT APPLICATION NAME URL DIFFERS", Row: func(r importer.Result) []any {
	return []any{r.Action, r.Object, r.Workspace, r.Name, r.URL, strings.Join(r.Fields, ", ")}
}}

// describeResult names a result's line, or without one its resource.
func describeResult(r importer.Result) string {
	switch {
	case r.Line > 0:
		return "line " + strconv.Itoa(r.Line)
	case r.Object == "event_type":
		return "event type " + r.Name
	case r.Object == "webhook":
		return "application " + r.Workspace + ", endpoint " + r.Name
	}
	return "application " + r.Workspace
}

func printSvixResults(s *session, results, notable []importer.Result) error {
	if len(notable) > 0 {
		if err := svixImportTable.Print(s.Console, notable); err != nil {
			return err
		}
	}
	err := s.Line("Not carried: past messages and attempts, pending retries, secrets from before a rotation, and operational webhooks.")
	for _, r := range results {
		for i := 0; i < len(r.NotCarried) && err == nil; i++ {
			err = s.Line("Not carried from %s: %s.", describeResult(r), r.NotCarried[i])
		}
	}
	return err
}
