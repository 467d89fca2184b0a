package svixapi

import (
	"bytes"
	"context"
	"encoding/json/v2"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/service"
)

const (
	// maxBodyBytes fits the largest event when it is escaped as a rawPayload.
	maxBodyBytes = 1 << 20
	// queryField starts the Field of an error about a query parameter.
	queryField = "query:"
)

// request is an authenticated request.
type request struct {
	*http.Request
	ctx    context.Context
	scope  service.Scope
	query  url.Values
	body   []byte
	status int
	// queryErr is the first error of the methods that parse the query.
	queryErr error
}

// decodeBody ignores unknown members, as Svix does, and treats an empty body as {}.
func decodeBody[T any](body []byte) (value T, err error) {
	if body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\uFEFF"))); len(body) == 0 {
		return value, nil
	}
	if err = json.Unmarshal(body, &value, jsonOptions); err == nil {
		return value, nil
	}
	// The decoder's message may quote a value, which may be a secret.
	if mismatch, ok := errors.AsType[*json.SemanticError](err); ok {
		return value, domain.InvalidField(strings.Join(slices.Collect(mismatch.JSONPointer.Tokens()), "."), "has the wrong JSON type or format")
	}
	return value, domain.NewError(domain.Invalid, "the body is not valid JSON")
}

func requireMember[T any](name string, member *T) error {
	if member == nil {
		return domain.InvalidField(name, "is required")
	}
	return nil
}

func (r *request) rejectParameter(name, expected string) {
	if r.queryErr == nil {
		r.queryErr = domain.InvalidField(queryField+name, "must be %s", expected)
	}
}

// getParameter returns fallback for an absent parameter, and sets queryErr for an invalid one.
func (r *request) getParameter[T any](name, expected string, fallback T, parse func(string) (T, error)) T {
	if !r.query.Has(name) {
		return fallback
	}
	value, err := parse(r.query.Get(name))
	if err != nil {
		r.rejectParameter(name, expected)
	}
	return value
}

func (r *request) getBool(name string, fallback bool) bool {
	return r.getParameter(name, "true or false", fallback, strconv.ParseBool)
}

func (r *request) getTime(name string) time.Time {
	return r.getParameter(name, "a time such as 2026-09-22T09:00:00Z", time.Time{}, func(text string) (time.Time, error) {
		return service.ParseTime(name, text)
	})
}

// getList accepts a repeated parameter, name[] and values separated by commas: the SDKs differ.
func (r *request) getList(name string) []string {
	return strings.FieldsFunc(strings.Join(slices.Concat(r.query[name], r.query[name+"[]"]), ","), func(c rune) bool { return c == ',' })
}
