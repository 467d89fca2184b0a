package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hooklog/hooklog/internal/cli/console"
	"github.com/hooklog/hooklog/internal/cli/importer"
)

type importCmd struct {
	remote
	File      string `arg:"" optional:"" predictor:"file" help:"NDJSON or a JSON array, or - for standard input."`
	DryRun    bool   `help:"Say what would happen, and change nothing."`
	Update    bool   `help:"Overwrite what differs from the source, which is otherwise only reported."`
	FromSvix  string `placeholder:"URL" help:"Copy the event types, applications and endpoints of this Svix server, instead of reading a file."`
	SvixToken string `env:"SVIX_AUTH_TOKEN" placeholder:"TOKEN" help:"That server's API token."`
	schemeFlags
}

func (importCmd) Help() string {
	return "Each line is a workspace or an endpoint, with the API's fields. The whole file is checked before anything changes, " +
		"and a second run changes nothing.\n\n" +
		`  {"id":42,"name":"Acme","plan":"pro"}` + "\n" +
		`  {"workspace_id":42,"url":"https://acme.example/hook","events":["link.*"],"secret":"whsec_..."}` + "\n\n" +
		examples("hooklog import tenants.ndjson --dry-run", "hooklog import tenants.ndjson", "hooklog import --from-svix https://api.us.svix.com --dry-run")
}

func (c *importCmd) Run(s *session) error {
	if (c.File == "") == (c.FromSvix == "") {
		return fail(exitUsage, "give either a file or --from-svix")
	}
	results, err := c.run(s)
	if len(results) == 0 && (err == nil || exitCode(err) == exitInvalid || c.FromSvix != "") {
		return withOutcome(err, "Nothing was changed.")
	}
	if len(results) > 0 {
		err = errors.Join(err, c.print(s, results))
	}
	if err != nil {
		return withOutcome(err, "The import did not finish; a second run goes on from where it stopped.")
	}
	var rejections []error
	for _, r := range results {
		if r.Action == importer.Refused {
			rejections = append(rejections, fail(exitInvalid, "%s: %s", describeResult(r), r.Error))
		}
	}
	return errors.Join(rejections...)
}

func (c *importCmd) run(s *session) ([]importer.Result, error) {
	if c.FromSvix != "" {
		return c.runSvix(s)
	}
	text, err := s.readText(c.File)
	if err != nil {
		return nil, err
	}
	file, err := importer.Read(text)
	if err != nil {
		return nil, err
	}
	schemes, err := c.load()
	if err != nil {
		return nil, err
	}
	if err := s.persist(time.Minute); err != nil {
		return nil, err
	}
	bar := s.Progress("importing", int64(file.Size()))
	defer bar.Clear()
	return file.Import(s.ctx, s.client, importer.Options{DryRun: c.DryRun, Update: c.Update, Schemes: schemes, Step: func() { bar.Add(1) }})
}

func (c *importCmd) print(s *session, results []importer.Result) error {
	if s.JSON {
		return s.WriteJSON(results)
	}
	var err error
	notable := slices.DeleteFunc(slices.Clone(results), func(r importer.Result) bool { return r.Action == importer.Unchanged })
	if c.FromSvix != "" {
		err = printSvixResults(s, results, notable)
	} else if len(notable) > 0 {
		err = console.Table[importer.Result]{Header: "LINE ACTION WORKSPACE ENDPOINT NOTE", Row: importRow}.Print(s.Console, notable)
	}
	return cmp.Or(err, s.Line("%s", c.summary(results)))
}

func importRow(r importer.Result) []any {
	note := strings.Join(r.Fields, ", ")
	if r.Secret != "" {
		note = "the file has no secret; the new one is " + r.Secret
	} else if r.PublicKey != "" {
		note = "the file has no key pair; the new public key is " + r.PublicKey
	} else if r.NewSecret {
		note = "the file has no secret; it would get a new one"
	}
	return []any{r.Line, r.Action, r.Workspace, r.URL, note}
}

func (c *importCmd) summary(results []importer.Result) string {
	counts := map[importer.Action]int{}
	for _, r := range results {
		counts[r.Action]++
	}
	var parts []string
	for _, action := range []importer.Action{importer.Created, importer.Updated, importer.Unchanged, importer.Refused} {
		if counts[action] > 0 {
			parts = append(parts, fmt.Sprint(counts[action], " ", action))
		}
	}
	if n := counts[importer.Differs]; n > 0 {
		parts = append(parts, fmt.Sprint(n, " unlike the source and left alone (--update overwrites them)"))
	}
	switch text := strings.Join(parts, ", ") + "."; {
	case c.DryRun:
		return "Dry run, so nothing was changed. It would be: " + text
	case counts[importer.Created]+counts[importer.Updated] == 0:
		return "Nothing was changed: " + text
	default:
		return "Imported: " + text
	}
}
