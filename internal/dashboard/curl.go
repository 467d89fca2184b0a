package dashboard

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/api"
)

// curlCommand is a POSIX shell command that repeats a delivery's latest attempt.
type curlCommand struct {
	Text string
	// Fresh is set if it has a signature of now, and not that of the attempt.
	Fresh bool
}

// newCurlCommand returns nil for a delivery that has no attempt, or whose body is withheld.
// Only a caller who could retry the delivery gets a fresh signature.
func newCurlCommand(e endpoint, d api.DeliveryDetail) (*curlCommand, error) {
	if d.Body == nil || len(d.History) == 0 {
		return nil, nil
	}
	command, headers := &curlCommand{Fresh: e.Type.Signed && e.V.CanEdit()}, maps.Clone(d.History[len(d.History)-1].RequestHeaders)
	if command.Fresh {
		// The time is truncated so that a live page does not change with every poll.
		signed, err := e.V.services.Verification.SignDelivery(e.V.scope, e.ID.String(), d.Delivery, *d.Body, time.Now().Truncate(time.Minute))
		if err != nil {
			return nil, err
		}
		for _, header := range signed {
			headers[header.Name] = header.Value
		}
	}
	// printf is a shell builtin, so the body is not subject to the limit on a program's arguments.
	lines := []string{"printf %s " + quoteForShell(*d.Body) + " |\ncurl --globoff --url " + quoteForShell(e.URL)}
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		if !domain.FramesMessage(name) {
			lines = append(lines, "--header "+quoteForShell(name+": "+headers[name]))
		}
	}
	command.Text = strings.Join(append(lines, "--data-binary @-"), " \\\n  ")
	return command, nil
}

func quoteForShell(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
