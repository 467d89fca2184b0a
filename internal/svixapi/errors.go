package svixapi

import (
	"cmp"
	"encoding/json/v2"
	"errors"
	"net/http"
	"strings"

	"github.com/hooklog/hooklog/domain"
)

var errorCodes = map[int]string{
	http.StatusUnauthorized:          "authentication_failed",
	http.StatusForbidden:             "insufficient_access",
	http.StatusNotFound:              "not_found",
	http.StatusConflict:              "conflict",
	http.StatusRequestEntityTooLarge: "payload_too_large",
	http.StatusTooManyRequests:       "too_many_requests",
}

// memberNames maps the native API's fields to Svix's members.
var memberNames = map[string]string{
	"events": "eventTypes", "type": "eventType", "data": "payload", "rate_limit": "throttleRate", "throttle_rate": "throttleRate",
	"schema": "schemas", "schema_versions": "schemas", "group": "groupName", "feature_flags": "featureFlags", "user_id": "sessionId",
}

// renameField is for a field whose name in Svix's API depends on the operation.
func renameField(err error, field, member string) error {
	if cause, ok := errors.AsType[*domain.Error](err); ok && cause.Field == field {
		return &domain.Error{Code: cause.Code, Field: member, Detail: cause.Detail}
	}
	return err
}

type httpError struct {
	Code   string `json:"code"`
	Detail string `json:"detail"`
}

type validationError struct {
	Detail []validationItem `json:"detail"`
}

type validationItem struct {
	Location []string `json:"loc"`
	Message  string   `json:"msg"`
	Type     string   `json:"type"`
}

// writeError responds with err in Svix's format, with the status that the native API gives it.
func (a *API) writeError(w http.ResponseWriter, r *http.Request, err error) {
	problem := a.native.ToProblem(w, r, err)
	message := strings.TrimPrefix(problem.Detail, problem.Field+": ")
	location := []string{"body"}
	if field, isQuery := strings.CutPrefix(problem.Field, queryField); isQuery {
		location = []string{"query", field}
	} else if field != "" {
		location = append(location, strings.Split(field, ".")...)
		location[1] = cmp.Or(memberNames[location[1]], location[1])
	}
	result := response{status: problem.Status}
	// Both types hold only strings, which always encode.
	if problem.Status == http.StatusUnprocessableEntity {
		result.body, _ = json.Marshal(validationError{[]validationItem{{location, message, "value_error"}}}, jsonOptions)
	} else {
		code := cmp.Or(errorCodes[problem.Status], "server_error")
		if errors.Is(err, errEventTypeExists) {
			code = "event_type_exists"
		}
		result.body, _ = json.Marshal(httpError{code, strings.Join(append(location[1:], message), ": ")}, jsonOptions)
	}
	a.writeResult(w, r, result, nil)
}
