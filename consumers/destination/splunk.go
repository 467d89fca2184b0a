package destination

import (
	"cmp"
	"encoding/json/v2"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/hooklog/hooklog/domain"
)

// splunkNameBytes bounds the settings that every event repeats. With it, a
// full batch stays below 1 MB, the least that collectors accept by default.
const splunkNameBytes = 80

func init() {
	registerHTTP(Kind{Name: "splunk", Title: "Splunk", Firehose: true, Fields: []Field{
		{Key: URLField, Label: "Collector URL", Required: true, Help: "the HTTP Event Collector's address, such as https://splunk.example.com:8088"},
		{Key: "token", Label: "Token", Required: true, Secret: true, Help: "an HTTP Event Collector token with indexer acknowledgement off"},
		{Key: "index", Label: "Index", maxBytes: splunkNameBytes, Help: "an index that the token may write to, or nothing for its default"},
		{Key: "source", Label: "Source", maxBytes: splunkNameBytes, Help: "the events' source, or nothing for hooklog"},
		{Key: "sourcetype", Label: "Source type", maxBytes: splunkNameBytes, Help: "the events' source type, or nothing for hooklog:event"},
		{Key: "host", Label: "Host", maxBytes: splunkNameBytes, Help: "the events' host field, or nothing for the collector's default"},
	}}, parseSplunk)
}

type splunkConfig struct {
	Token      string `json:"token,omitempty"`
	Index      string `json:"index,omitempty"`
	Source     string `json:"source,omitempty"`
	SourceType string `json:"sourcetype,omitempty"`
	Host       string `json:"host,omitempty"`
}

type splunk struct {
	base
	prefix []byte
}

func parseSplunk(b base, c splunkConfig) (HTTPFormat, error) {
	u, err := b.parseURL("")
	if err != nil {
		return nil, err
	}
	u.path = strings.TrimSuffix(strings.TrimSuffix(u.path, "/1.0"), "/raw")
	b.URL = u.withPathSuffix("/services/collector/event").String()
	token := withoutScheme(c.Token, "Splunk")
	b.Secrets = append(b.Secrets, token)
	b.setHeaders("application/json", domain.Header{Name: "Authorization", Value: "Splunk " + token})
	b.limits = BatchLimits{Events: 500, Bytes: 448 << 10}
	return &splunk{base: b, prefix: openObject(splunkConfig{
		Index: c.Index, Source: cmp.Or(c.Source, b.product.name), SourceType: cmp.Or(c.SourceType, b.product.name+":event"), Host: c.Host,
	})}, nil
}

func (s *splunk) BuildRequest(items []DeliveryItem, _ time.Time) (domain.Headers, []byte) {
	b := newBatchBuffer(items, len(s.prefix)+30)
	for i := range items {
		e := items[i].Event
		b = append(b, s.prefix...)
		// A time that Splunk might reject is left out; the envelope still has it.
		if unix := e.Time.Unix(); unix > 0 && unix <= math.MaxInt32 {
			b = append(strconv.AppendFloat(append(b, `"time":`...), float64(e.Time.UnixMicro())/1e6, 'f', -1, 64), ',')
		}
		b = append(s.appendEvent(append(b, `"event":`...), e), "}\n"...)
	}
	return s.headers, b
}

type splunkResponse struct {
	Code int `json:"code"`
	// Invalid is the index of the first event rejected, from 0.
	Invalid *int `json:"invalid-event-number"`
}

func (s *splunk) ClassifyResponse(r domain.Response, items []DeliveryItem, now time.Time) []Outcome {
	count := len(items)
	var response splunkResponse
	_ = json.Unmarshal(r.Body, &response) // proxies respond in their own way, and are classified by status
	hint := response.hint()
	// Codes 24 and 25 accept the events and warn of a filling queue.
	if r.OK() && response.Code != 0 && response.Code != 24 && response.Code != 25 {
		return newRejected("Splunk answered with code " + strconv.Itoa(response.Code) + ": " + cmp.Or(hint, "the events were not stored")).repeat(count)
	}
	if i, ok := response.malformedEvent(count); ok && r.Status == 400 {
		// Splunk does not guarantee that it stored the preceding events, so all others are retried.
		outcomes := newRejected("Splunk could not read another event in the same batch").repeat(count)
		outcomes[i] = newPermanent("Splunk could not read this event")
		return outcomes
	}
	o := classifyBatch(r, now, hint)
	o.Split = o.Split && (hint == "" || r.Status == 413)
	return o.repeat(count)
}

// malformedEvent goes by the code, since a wrong index comes with a number too.
func (a splunkResponse) malformedEvent(n int) (int, bool) {
	aboutEvent := a.Code == 6 || a.Code == 12 || a.Code == 13 || a.Code == 15
	if !aboutEvent || a.Invalid == nil || *a.Invalid < 0 || *a.Invalid >= n {
		return 0, false
	}
	return *a.Invalid, true
}

func (a splunkResponse) hint() string {
	switch a.Code {
	case 1, 2, 3, 4, 21, 22:
		return "the token is wrong or disabled; check config.token"
	case 7:
		return "the token may not write to this index; check config.index"
	case 10, 11:
		return "the token needs a channel; turn off its indexer acknowledgement"
	case 9, 23:
		return "Splunk is busy or shutting down"
	}
	return ""
}
