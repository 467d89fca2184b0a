package metrics

import (
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
)

// The two codes that ask a producer to retry have labels of their own.
var codes = [...]string{"2xx", "4xx", "429", "5xx", "503"}

func getCodeLabel(status int) string {
	switch {
	case status == http.StatusTooManyRequests:
		return "429"
	case status == http.StatusServiceUnavailable:
		return "503"
	case status >= 500:
		return "5xx"
	case status >= 400:
		return "4xx"
	}
	return "2xx"
}

// requests has every series from the start, so that the first rejection shows as an increase.
type requests struct {
	publish, other [len(codes)]prometheus.Counter
}

func newRequests(vec *prometheus.CounterVec) (r requests) {
	for i, code := range codes {
		r.publish[i], r.other[i] = vec.WithLabelValues("publish", code), vec.WithLabelValues("other", code)
	}
	return r
}

type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

// Unwrap lets http.ResponseController flush and set deadlines.
func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

var statusWriters = sync.Pool{New: func() any { return new(statusWriter) }}

// CountResponses wraps api with a counter of its responses.
func (m *Metrics) CountResponses(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		route := &m.requests.other
		if path := r.URL.Path; r.Method == http.MethodPost && (strings.HasSuffix(strings.TrimSuffix(path, "/batch"), "/events") || strings.HasSuffix(path, "/msg")) {
			route = &m.requests.publish
		}
		recorder := statusWriters.Get().(*statusWriter)
		recorder.ResponseWriter = w
		api.ServeHTTP(recorder, r)
		route[slices.Index(codes[:], getCodeLabel(recorder.status))].Inc()
		*recorder = statusWriter{}
		statusWriters.Put(recorder)
	})
}
