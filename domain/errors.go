package domain

import (
	"errors"
	"fmt"
)

// ErrorCode classifies why a request was not carried out.
type ErrorCode string

// The error codes; the API maps each to one HTTP status.
const (
	Invalid            ErrorCode = "invalid"
	TooLarge           ErrorCode = "too_large"
	Unauthenticated    ErrorCode = "unauthenticated"
	Forbidden          ErrorCode = "forbidden"
	NotFound           ErrorCode = "not_found"
	Conflict           ErrorCode = "conflict"
	PreconditionFailed ErrorCode = "precondition_failed"
	Overloaded         ErrorCode = "overloaded"
	Unavailable        ErrorCode = "unavailable"
)

// Error is an error that may be shown to the caller. Detail gives the cause and
// the remedy, and never holds a secret.
type Error struct {
	Code   ErrorCode `json:"refusal"`
	Field  string    `json:"field,omitempty"`
	Detail string    `json:"detail"`
}

func (e *Error) Error() string {
	if e.Field == "" {
		return e.Detail
	}
	return e.Field + ": " + e.Detail
}

// NewError returns an Error that concerns no single field.
func NewError(code ErrorCode, format string, args ...any) error {
	return &Error{Code: code, Detail: fmt.Sprintf(format, args...)}
}

// InvalidField returns an Error about one field of the input.
func InvalidField(field, format string, args ...any) error {
	return &Error{Code: Invalid, Field: field, Detail: fmt.Sprintf(format, args...)}
}

// ErrorCodeOf returns err's code, or "" if err is not an *Error.
func ErrorCodeOf(err error) ErrorCode {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return ""
}
