package signing

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hooklog/hooklog/domain"
)

// Custom describes a wire format that is signed with an HMAC.
// Name, SignatureHeader and Message are required.
type Custom struct {
	Name string `json:"name" yaml:"name"`

	SignatureHeader string `json:"signature_header" yaml:"signature_header"`
	TimestampHeader string `json:"timestamp_header,omitempty" yaml:"timestamp_header,omitempty"`
	IDHeader        string `json:"delivery_id_header,omitempty" yaml:"delivery_id_header,omitempty"`
	EventHeader     string `json:"event_header,omitempty" yaml:"event_header,omitempty"`
	EventIDHeader   string `json:"event_id_header,omitempty" yaml:"event_id_header,omitempty"`
	// Headers are sent as they are. They must not hold a secret.
	Headers map[string]string `json:"headers,omitempty" yaml:"headers,omitempty"`
	// UserAgent defaults to "<brand>-Webhooks/1.0".
	UserAgent string `json:"user_agent,omitempty" yaml:"user_agent,omitempty"`

	// Message is what is signed: text with {body}, and perhaps {timestamp},
	// {delivery_id} and {event_id}.
	Message string `json:"message" yaml:"message"`
	// Key is text (the default) for the whole secret, or base64 for the decoded
	// secret without its whsec_ prefix.
	Key string `json:"key,omitempty" yaml:"key,omitempty"`
	// Hash is sha256 (the default), sha512 or sha1.
	Hash string `json:"hash,omitempty" yaml:"hash,omitempty"`
	// Encoding is hex (the default), base64 or base64url, the last unpadded.
	Encoding string `json:"encoding,omitempty" yaml:"encoding,omitempty"`
	// Prefix comes before each signature.
	Prefix string `json:"prefix,omitempty" yaml:"prefix,omitempty"`

	// During a rotation the old secret's signature goes in PreviousHeader, or
	// follows the new one after Separator. With neither there is no grace.
	PreviousHeader string `json:"previous_signature_header,omitempty" yaml:"previous_signature_header,omitempty"`
	Separator      string `json:"separator,omitempty" yaml:"separator,omitempty"`
	// TimestampPrefix makes the time the first item of SignatureHeader's list.
	TimestampPrefix string `json:"timestamp_prefix,omitempty" yaml:"timestamp_prefix,omitempty"`

	// Body is envelope (the default), or data for the event's data alone.
	Body string `json:"body,omitempty" yaml:"body,omitempty"`
	// RetrySchedule is the default seconds between attempts. Nil leaves it to
	// the operator's default; empty means no automatic retries.
	RetrySchedule []int `json:"retry_schedule,omitzero" yaml:"retry_schedule,omitempty"`
}

const (
	bodyEnvelope = "envelope"
	bodyData     = "data"
)

// whiteLabelUserAgent replaces the user agent of DefaultBrand on a white-label endpoint.
const whiteLabelUserAgent = "Webhooks/1.0"

var secretForms = map[string]secretForm{"text": textSecrets, "base64": base64Secrets}

var bodies = map[string]func(Message) []byte{bodyEnvelope: Message.envelope, bodyData: Message.data}

// ParseCustom reads a JSON array of schemes; [NewSet] checks their meaning.
// An unknown field is an error, since a misspelt one would change the wire.
func ParseCustom(file []byte) ([]Custom, error) {
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(file, []byte(byteOrderMark))))
	decoder.DisallowUnknownFields()
	var custom []Custom
	if err := decoder.Decode(&custom); err != nil {
		return nil, domain.InvalidField("schemes", "must be a JSON array of schemes, as in docs/signing.md: %v", err)
	}
	if _, err := decoder.Token(); err != io.EOF {
		return nil, domain.InvalidField("schemes", "has text after the array; put every scheme in one array")
	}
	return custom, nil
}

const byteOrderMark = "\uFEFF"

func (c Custom) withDefaults() Custom {
	c.Key = cmp.Or(c.Key, "text")
	c.Hash = cmp.Or(c.Hash, "sha256")
	c.Encoding = cmp.Or(c.Encoding, "hex")
	c.Body = cmp.Or(c.Body, bodyEnvelope)
	return c
}

// scheme builds a description that has no problem.
func (c Custom) scheme(brand string) *Scheme {
	c = c.withDefaults()
	userAgent := header{name: "User-Agent", value: cmp.Or(c.UserAgent, brand+"-"+whiteLabelUserAgent)}
	if c.UserAgent == "" && brand == DefaultBrand {
		userAgent.role = roleDefaultUserAgent
	}
	headers := []header{
		{name: "Content-Type", value: "application/json"},
		userAgent,
		{name: c.EventHeader, role: roleEvent},
		{name: c.IDHeader, role: roleID},
		{name: c.EventIDHeader, role: roleEventID},
		{name: c.TimestampHeader, role: roleTimestamp},
		{name: c.SignatureHeader, role: roleSignature},
		{name: c.PreviousHeader, role: rolePrevious},
	}
	for _, name := range slices.Sorted(maps.Keys(c.Headers)) {
		headers = append(headers, header{name: name, value: c.Headers[name]})
	}
	return &Scheme{
		Name:      c.Name,
		Grace:     c.PreviousHeader != "" || c.Separator != "",
		format:    c,
		headers:   slices.DeleteFunc(headers, func(h header) bool { return h.name == "" }),
		message:   parseTemplate(c.Message),
		algorithm: hashes[c.Hash],
		encoding:  encodings[c.Encoding],
		secrets:   secretForms[c.Key],
		Schedule:  c.RetrySchedule,
		body:      bodies[c.Body],
		publicID:  domain.DeliveryID.String,
	}
}

var (
	namePattern        = regexp.MustCompile(`^[a-z][a-z0-9_-]{0,39}$`)
	headerNamePattern  = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$`)
	headerValuePattern = regexp.MustCompile(`^([!-~][ -~]{0,255})?$`)

	// separators occur in no encoding, so a list splits one way only.
	separators = []string{"", ",", ";", " "}
)

// problem returns the first field that makes c unusable, and why.
func (c Custom) problem() (field, problem string) {
	c = c.withDefaults()
	checks := [][2]string{
		{"name", unless(namePattern.MatchString(c.Name), "must be up to 40 lower-case letters, digits, hyphens and underscores, starting with a letter")},
		{"signature_header", unless(c.SignatureHeader != "", "is required: name the header that carries the signature")},
		{"signature_header", headerNameProblem(c.SignatureHeader)},
		{"previous_signature_header", headerNameProblem(c.PreviousHeader)},
		{"timestamp_header", headerNameProblem(c.TimestampHeader)},
		{"delivery_id_header", headerNameProblem(c.IDHeader)},
		{"event_header", headerNameProblem(c.EventHeader)},
		{"event_id_header", headerNameProblem(c.EventIDHeader)},
		{"key", choiceProblem(c.Key, secretForms)},
		{"retry_schedule", unless(domain.CheckSchedule(c.RetrySchedule) == nil, fmt.Sprintf("must have at most %d delays, each from 0 to %d seconds", domain.MaxRetries, domain.MaxRetryWaitSeconds))},
		{"user_agent", headerValueProblem(c.UserAgent)},
		{"prefix", headerValueProblem(c.Prefix)},
		{"timestamp_prefix", headerValueProblem(c.TimestampPrefix)},
		{"message", c.messageProblem()},
		{"hash", choiceProblem(c.Hash, hashes)},
		{"encoding", choiceProblem(c.Encoding, encodings)},
		{"body", choiceProblem(c.Body, bodies)},
		{"separator", c.separatorProblem()},
	}
	for _, name := range slices.Sorted(maps.Keys(c.Headers)) {
		problem := cmp.Or(unless(name != "", "a header needs a name"), headerNameProblem(name), headerValueProblem(c.Headers[name]))
		checks = append(checks, [2]string{"headers", problem})
	}
	for _, check := range checks {
		if check[1] != "" {
			return check[0], check[1]
		}
	}
	return "", ""
}

func unless(ok bool, problem string) string {
	if ok {
		return ""
	}
	return problem
}

func choiceProblem[V any](choice string, choices map[string]V) string {
	_, ok := choices[choice]
	return unless(ok, "must be one of "+strings.Join(slices.Sorted(maps.Keys(choices)), ", "))
}

func headerNameProblem(name string) string {
	if domain.FramesMessage(name) || strings.EqualFold(name, "Content-Encoding") {
		return name + " belongs to HTTP itself; choose another header"
	}
	return unless(name == "" || headerNamePattern.MatchString(name), fmt.Sprintf("%.40q is not a header name; use letters, digits and hyphens", name))
}

func headerValueProblem(value string) string {
	return unless(headerValuePattern.MatchString(value), "goes into a header, so use at most 256 printable ASCII characters and no leading space")
}

func (c Custom) messageProblem() string {
	message := parseTemplate(c.Message)
	for _, part := range message {
		if placeholder.MatchString(part) && !slices.Contains([]string{bodyPlaceholder, timestampPlaceholder, idPlaceholder, eventIDPlaceholder}, part) {
			return fmt.Sprintf("%.40s is not a placeholder; use {body}, {timestamp}, {delivery_id} and {event_id}", part)
		}
	}
	switch {
	case strings.Count(c.Message, bodyPlaceholder) != 1:
		return "must hold {body} exactly once, as in {timestamp}.{body}"
	case slices.Contains(message, timestampPlaceholder) && c.TimestampHeader == "" && c.TimestampPrefix == "":
		return "signs a {timestamp} that the receiver is never told; set timestamp_header or timestamp_prefix"
	case slices.Contains(message, idPlaceholder) && c.IDHeader == "":
		return "signs a {delivery_id} that the receiver is never told; set delivery_id_header"
	case slices.Contains(message, eventIDPlaceholder) && c.EventIDHeader == "":
		return "signs an {event_id} that the receiver is never told; set event_id_header"
	}
	return ""
}

func (c Custom) separatorProblem() string {
	switch {
	case !slices.Contains(separators, c.Separator):
		return "must be a comma, a semicolon or a space"
	case c.Separator == "":
		return unless(c.TimestampPrefix == "", "is required with timestamp_prefix, to part the time from the signature")
	case strings.Contains(c.Prefix+c.TimestampPrefix, c.Separator):
		return "occurs in prefix or timestamp_prefix, so a receiver could not split the header; choose another"
	}
	alike := strings.HasPrefix(c.Prefix, c.TimestampPrefix) || strings.HasPrefix(c.TimestampPrefix, c.Prefix)
	return unless(c.TimestampPrefix == "" || !alike, "cannot tell the time from a signature; give prefix and timestamp_prefix values of which neither starts the other")
}
