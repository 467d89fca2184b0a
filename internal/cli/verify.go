package cli

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/signing"
	"github.com/hooklog/hooklog/internal/cli/capture"
	"github.com/hooklog/hooklog/internal/cli/console"
	"github.com/hooklog/hooklog/internal/cli/records"
)

type verifyCmd struct {
	File        string   `arg:"" optional:"" predictor:"file" help:"The raw request: headers, a blank line and the body. Standard input by default."`
	Header      []string `short:"H" sep:"none" placeholder:"'NAME: VALUE'" help:"One header, in place of a raw request; repeat it."`
	HeadersFile string   `placeholder:"FILE" predictor:"file" help:"A file of headers, one a line."`
	BodyFile    string   `placeholder:"FILE" predictor:"file" help:"The body, byte for byte; standard input by default."`
	signingFlags
	IgnoreTime bool `help:"Accept an old timestamp, as a request captured earlier has."`
	JSON       bool `help:"Print JSON."`
}

func (verifyCmd) Help() string {
	return "It needs no server. The scheme is by default the one that the headers suggest.\n\n" + examples(
		"hooklog verify --secret-file .secret request.txt",
		"hooklog verify --secret whsec_... --body-file body.json -H 'X-Webhook-Timestamp: 1789000000' -H 'X-Elido-Signature: v1=...'")
}

type verification struct {
	Scheme string `json:"scheme"`
	signing.Diagnosis
}

func (c *verifyCmd) Run(ctx context.Context, con *console.Console) error {
	con.JSON = c.JSON
	secret, err := c.read(ctx, con)
	if err != nil {
		return err
	} else if secret == "" {
		return fail(exitUsage, "give the endpoint's secret with --secret or --secret-file")
	}
	headers, body, err := c.request(ctx, con)
	if err != nil {
		return err
	}
	schemes, err := c.load()
	if err != nil {
		return err
	}
	scheme, err := schemes.Detect(headers)
	if c.Scheme != "" {
		scheme, err = schemes.Get(c.Scheme)
	}
	if err != nil {
		return err
	}
	result := verification{scheme.Name, scheme.Diagnose(secret, headers, body, time.Now())}
	if c.IgnoreTime && result.Reason == signing.ReasonStale {
		result.Diagnosis = signing.Diagnosis{Verdict: signing.Verdict{Valid: true, Reason: signing.ReasonOK}}
	}
	return result.print(con)
}

func (c *verifyCmd) request(ctx context.Context, con *console.Console) (domain.Headers, []byte, error) {
	if c.Header == nil && c.HeadersFile == "" && c.BodyFile == "" {
		raw, err := readWith(ctx, con, cmp.Or(c.File, "-"), records.Text)
		if err != nil {
			return nil, nil, err
		}
		return capture.Request(raw)
	}
	if c.File != "" {
		return nil, nil, fail(exitUsage, "give a raw request, or headers and --body-file, not both")
	}
	lines := c.Header
	if c.HeadersFile != "" {
		text, err := readWith(ctx, con, c.HeadersFile, records.Text)
		if err != nil {
			return nil, nil, err
		}
		lines = append([]string{string(text)}, lines...)
	}
	headers, err := capture.Headers(strings.Join(lines, "\n"))
	if err != nil {
		return nil, nil, err
	}
	body, err := readWith(ctx, con, cmp.Or(c.BodyFile, "-"), rawBytes)
	return headers, body, err
}

func (v verification) print(con *console.Console) error {
	if v.Valid {
		return con.Say(v, "Valid: signed with this secret, as %s.", v.Scheme)
	}
	err := con.Say(v, "Not valid as %s (%s):", v.Scheme, v.Reason)
	for _, mistake := range v.Mistakes {
		if !con.JSON {
			err = cmp.Or(err, con.Line("- %s", mistake.Detail))
		}
	}
	if v.Reason == signing.ReasonStale {
		return cmp.Or(err, fail(exitNegative, "only the time is wrong; --ignore-time accepts it"))
	}
	return cmp.Or(err, fail(exitNegative, "the request does not verify"))
}
