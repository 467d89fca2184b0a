package destination

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hooklog/hooklog/domain"
)

const (
	// defaultPause follows a provider's rate limit that specifies no delay.
	defaultPause = 5 * time.Second
	// minPause prevents a busy loop, since a throttled request uses no attempt.
	minPause = 100 * time.Millisecond
)

// repeat returns o for each of count items.
func (o Outcome) repeat(count int) []Outcome { return slices.Repeat([]Outcome{o}, count) }

func describeStatus(r domain.Response) string {
	return "the receiver answered " + strconv.Itoa(r.Status)
}

// classifyStatus classifies a response by its status alone.
func classifyStatus(r domain.Response, now time.Time) Outcome {
	switch {
	case r.OK():
		return Outcome{Class: Delivered}
	case r.Local:
		return Outcome{Class: LocalError, Error: r.Error}
	case r.Status == 0:
		return Outcome{Class: Unavailable, Error: r.Error}
	}
	o := Outcome{Class: Rejected, Error: describeStatus(r)}
	switch delay := r.RetryAfter(now); {
	case r.Status == 429 || r.Status == 503 && delay > 0:
		if o.Class, o.RetryAfter = Throttled, delay; delay > 0 {
			o.Pause = max(delay, minPause)
		}
	case r.Status >= 500 || r.Status == 408:
		o.Class = Unavailable
	case r.Status >= 300 && r.Status < 400:
		o.Error += "; redirects are not followed"
	}
	return o
}

// classifyWithHint is classifyStatus for a provider. hint explains a failure, and
// never quotes the response.
func classifyWithHint(r domain.Response, now time.Time, hint string) Outcome {
	if r.Status == 429 {
		return newThrottled(r.RetryAfter(now))
	}
	if r.OK() {
		return classifySuccessBody(r)
	}
	o := classifyStatus(r, now)
	if hint != "" {
		o.Error += ": " + hint
	}
	return o
}

// classifyBatch is classifyWithHint for a sink. No status is permanent, since a
// token, an index or a proxy can be corrected.
func classifyBatch(r domain.Response, now time.Time, hint string) Outcome {
	if r.Status == 413 {
		hint = "the request is too large for it or a proxy before it"
	}
	o := classifyWithHint(r, now, hint)
	o.Split = r.Status == statusInvalid || r.Status == statusTooLarge || r.Status == 422
	if o.Class == Rejected && !o.Split {
		o.Class = Unavailable // wrong credentials, path or index affect every event
	}
	return o
}

// acknowledgements are the bodies of a success that are not JSON objects.
var acknowledgements = []string{"", "ok", "accepted", "success", "true", "1"}

// classifySuccessBody classifies a provider's 2xx, whose body may report an error or be a login page.
func classifySuccessBody(r domain.Response) Outcome {
	body := bytes.TrimSpace(bytes.TrimPrefix(r.Body, []byte("\uFEFF")))
	if !bytes.HasPrefix(body, []byte("{")) {
		if !slices.Contains(acknowledgements, strings.ToLower(string(bytes.Trim(body, `"`)))) {
			return newWrongService(r)
		}
		return Outcome{Class: Delivered}
	}
	if slices.ContainsFunc(membersOf(body), reportsError) {
		return newRejected(describeStatus(r) + ", but its body reports an error; send a test to see it")
	}
	return Outcome{Class: Delivered}
}

// reportsError recognizes the common ways in which a JSON member reports an error.
func reportsError(m member) bool {
	value := strings.ToLower(strings.Join(strings.Fields(string(m.value)), ""))
	switch strings.ToLower(m.name) {
	case "error", "errors":
		return !slices.Contains([]string{"null", "false", "0", `""`, "[]", "{}"}, value)
	case "ok", "success":
		return value == "false"
	case "status", "result":
		return slices.Contains([]string{`"error"`, `"fail"`, `"failed"`, `"failure"`}, value)
	}
	return false
}

// newRejected returns a rejection that the retry schedule applies to.
func newRejected(reason string) Outcome { return Outcome{Class: Rejected, Error: reason} }

// newPermanent returns a rejection that fails the delivery at once.
func newPermanent(reason string) Outcome {
	return Outcome{Class: Rejected, Permanent: true, Error: reason}
}

func newThrottled(delay time.Duration) Outcome {
	delay = max(cmp.Or(delay, defaultPause), minPause)
	return Outcome{Class: Throttled, Error: "the provider's rate limit was reached", RetryAfter: delay, Pause: delay}
}

// newWrongService is for a 2xx that stored nothing, such as a login page.
func newWrongService(r domain.Response) Outcome {
	return Outcome{Class: Unavailable, Error: describeStatus(r) + ", but not as this provider's API does; check the url's port and path"}
}

// clampSeconds converts a delay that a provider specified, up to domain.MaxRetryAfter.
func clampSeconds(s float64) time.Duration {
	if !(s > 0) { // NaN too
		return 0
	}
	return time.Duration(min(s, domain.MaxRetryAfter.Seconds()) * float64(time.Second))
}

func parseSeconds(text string) time.Duration {
	s, _ := strconv.ParseFloat(text, 64)
	return clampSeconds(s)
}
