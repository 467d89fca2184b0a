package dashboard

import (
	"cmp"
	"errors"
	"regexp"
	"strings"
	"sync"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/settings"
)

// fieldLabels maps the API's names of fields to the forms' labels.
var fieldLabels = sync.OnceValue(func() map[string]string {
	labels := map[string]string{
		"url": "URL", "max_endpoints": "Endpoint cap", "validate_events": "Validate events", "workspace_id": "Workspace",
		"basic_auth": "Basic auth", "oauth2": "OAuth2", "rate_limit": "Rate limit", "tls": "TLS", "since": "From",
	}
	for _, setting := range settings.All {
		for _, input := range listInputs(setting) {
			label := input.Tag.Get("label")
			label, _, _ = strings.Cut(strings.TrimSuffix(label, " (optional)"), ",")
			labels[input.Name] = label
			if _, member, isMember := strings.Cut(input.Name, "."); isMember {
				labels[member] = label
			}
		}
	}
	return labels
})

func getFieldLabel(name string) string {
	return cmp.Or(fieldLabels()[name], capital(strings.ReplaceAll(strings.TrimPrefix(name, "config."), "_", " ")))
}

// apiPhrases rewords the parts of the service's errors that address a program.
var apiPhrases = strings.NewReplacer(
	`name at least one event type or pattern; "*" is the widest, and GET /v1/event-types lists the types`, "tick at least one type, or give a pattern",
	" GET /v1/event-types lists them", "",
	"list them to check its id", "it may have been deleted",
	"is before since", "is before “From”",
	"this webhook", "this endpoint", "such webhook", "such endpoint",
	"leave it out", "leave it empty",
	", such as 2026-09-22T09:00:00Z", "",
)

// apiName matches a snake_case name, or else quoted text, which is the user's and stays.
var apiName = regexp.MustCompile(`"[^"]*"|\b[a-z0-9]+(?:[_.][a-z0-9]+)+\b|\boauth2\b`)

// describeProblem returns an error's detail in the forms' words.
func describeProblem(problem *domain.Error) string {
	return apiName.ReplaceAllStringFunc(apiPhrases.Replace(problem.Detail), func(name string) string {
		if label := fieldLabels()[name]; label != "" {
			return "“" + label + "”"
		}
		return name
	})
}

// formatError formats a domain error for display apart from its field.
func formatError(err error) string {
	problem, ok := errors.AsType[*domain.Error](err)
	switch {
	case !ok:
		return ""
	case problem.Field != "":
		return sentence(getFieldLabel(problem.Field) + ": " + describeProblem(problem))
	}
	return sentence(describeProblem(problem))
}

var needsSubject = regexp.MustCompile(`^(is|has|holds|must|needs|can|cannot|names|does) `)

// sentence turns an error's detail, which may go on from a field's name, into a sentence.
func sentence(detail string) string {
	if needsSubject.MatchString(detail) {
		detail = "this " + detail
	}
	if !strings.HasSuffix(detail, "?") && !strings.HasSuffix(detail, ".") {
		detail += "."
	}
	return capital(detail)
}
