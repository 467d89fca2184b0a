package ingest

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"

	"github.com/hooklog/hooklog/domain"
)

// NewDraft validates and scrubs an event that is given in parts. data is JSON.
func (s *Scrubber) NewDraft(eventType string, channels []string, data []byte) (Draft, error) {
	d, err := newDraftWithoutData(eventType, channels)
	if err == nil {
		err = s.parseData(&d, data)
	}
	return d, err
}

// NewRawDraft is NewDraft for a payload that may be any text. A JSON object or
// array becomes the data, so that scrub rules and filters apply to it. Any other
// payload becomes a JSON string, and so does one whose outer whitespace must be kept.
func (s *Scrubber) NewRawDraft(eventType string, channels []string, payload []byte) (Draft, error) {
	trimmed := bytes.Trim(bytes.TrimPrefix(payload, []byte(byteOrderMark)), whiteSpace)
	if value := jsontext.Value(trimmed); (value.Kind() == '{' || value.Kind() == '[') && value.IsValid(lenient...) {
		if d, err := s.NewDraft(eventType, channels, trimmed); err != nil || len(trimmed) == len(payload) || d.rawData != nil {
			return d, err
		}
	}
	d, err := newDraftWithoutData(eventType, channels)
	if d.Data, _ = jsontext.AppendQuote(nil, payload); len(d.Data) > domain.MaxEventBytes { // invalid UTF-8 becomes U+FFFD
		err = cmp.Or(err, errTooLarge())
	}
	return d, err
}

func newDraftWithoutData(eventType string, channels []string) (d Draft, err error) {
	if d.Type = eventType; len(channels) > 0 {
		d.Annotate().Channels = channels
	}
	return d, cmp.Or(checkProducerType(eventType), domain.CheckChannels(channels))
}
