package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"golang.org/x/time/rate"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/api"
)

const problemType = "application/problem+json"

// Problem is api.Problem as huma wants an error to be.
type Problem api.Problem

func (p *Problem) Error() string { return p.Detail }

// GetStatus implements huma.StatusError.
func (p *Problem) GetStatus() int { return p.Status }

// ContentType implements huma.ContentTypeFilter.
func (*Problem) ContentType(string) string { return problemType }

// maxDetail keeps a huge field name from coming back whole.
const maxDetail = 1000

func newProblem(status int, field, detail string) *Problem {
	if field != "" {
		detail = field + ": " + detail
	}
	cut := func(s string) string { return strings.ToValidUTF8(s[:min(len(s), maxDetail)], "") }
	return &Problem{Type: "about:blank", Title: http.StatusText(status), Status: status, Field: cut(field), Detail: cut(detail)}
}

// describeError reveals only the text of a *domain.Error.
func describeError(err error) *Problem {
	if domainErr, ok := errors.AsType[*domain.Error](err); ok {
		return newProblem(statuses[domainErr.Code], domainErr.Field, domainErr.Detail)
	}
	return newProblem(http.StatusInternalServerError, "", "something went wrong on the server; its log has the cause")
}

func (p *Problem) write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", problemType)
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(p)
}

// newHumaError converts huma's own errors. They never quote a value, which may be a secret.
func newHumaError(status int, message string, errs ...error) huma.StatusError {
	switch status {
	case http.StatusBadRequest:
		status = http.StatusUnprocessableEntity
	case http.StatusRequestEntityTooLarge:
		return newProblem(status, "body", fmt.Sprintf("must be smaller than %d MiB here; shorten it", maxManagementBody>>20))
	case http.StatusInternalServerError:
		if len(errs) > 0 && strings.Contains(message, "request body") {
			status = http.StatusUnprocessableEntity // the client broke off
		}
	}
	for _, err := range errs {
		if detail, ok := errors.AsType[*huma.ErrorDetail](err); ok {
			field := strings.TrimPrefix(strings.TrimPrefix(detail.Location, "body."), "query.")
			if missing, ok := strings.CutPrefix(detail.Message, "expected required property "); ok {
				name, _, _ := strings.Cut(missing, " ")
				return newProblem(status, strings.TrimPrefix(field+"."+name, "body."), "is required")
			}
			if detail.Message == "unexpected property" || detail.Message == "unknown query parameter" {
				return newProblem(status, field, "is not known here; check its spelling in /v1/openapi.json")
			}
			if strings.HasPrefix(detail.Message, "expected value to match at least one schema") { // only api.Text has alternatives
				return newProblem(status, field, fmt.Sprintf("must be an integer, or a string of up to %d characters", domain.MaxTextLength))
			}
			return newProblem(status, field, detail.Message)
		}
	}
	return newProblem(status, "", message)
}

var statuses = map[domain.ErrorCode]int{
	domain.Invalid:            http.StatusUnprocessableEntity,
	domain.TooLarge:           http.StatusRequestEntityTooLarge,
	domain.Unauthenticated:    http.StatusUnauthorized,
	domain.Forbidden:          http.StatusForbidden,
	domain.NotFound:           http.StatusNotFound,
	domain.Conflict:           http.StatusConflict,
	domain.PreconditionFailed: http.StatusPreconditionFailed,
	domain.Overloaded:         http.StatusTooManyRequests,
	domain.Unavailable:        http.StatusServiceUnavailable,
}

// outageLogLimiter keeps an outage from logging once for every request.
var outageLogLimiter = rate.Sometimes{Interval: 10 * time.Second}

// ToProblem converts an error for the caller, and sets the headers that go with it.
func (a *API) ToProblem(w http.ResponseWriter, r *http.Request, err error) *Problem {
	p := describeError(err)
	switch p.Status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	switch {
	case errors.Is(r.Context().Err(), context.Canceled):
	case p.Status == http.StatusInternalServerError:
		a.logger.Error("a request failed", "route", r.Pattern, "error", err)
	case p.Status == http.StatusServiceUnavailable && err.Error() != p.Detail:
		outageLogLimiter.Do(func() { a.logger.Warn("rejecting requests", "route", r.Pattern, "error", err) })
	}
	return p
}

// WriteError responds with the problem for err.
func (a *API) WriteError(w http.ResponseWriter, r *http.Request, err error) {
	a.ToProblem(w, r, err).write(w)
}
