package ingest

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"strings"

	"github.com/hooklog/hooklog/domain"
)

// ParseRecord reads a plain event, or a CloudEvent in structured or binary mode,
// whose workspaceid extension names the workspace. headers are spelt as on Kafka.
func (s *Scrubber) ParseRecord(value []byte, headers domain.Headers) (Draft, error) {
	if !IsBinaryCloudEvent(headers) {
		return s.Parse(value)
	}
	d, err := cloudAttributes{
		specVersion: headers.Get("ce_specversion"),
		id:          headers.Get("ce_id"),
		source:      headers.Get("ce_source"),
		eventType:   headers.Get("ce_type"),
		time:        headers.Get("ce_time"),
		workspace:   headers.Get("ce_workspaceid"),
	}.draft()
	if err != nil {
		return Draft{}, err
	}
	if value = bytes.Trim(value, whiteSpace); len(value) == 0 || string(value) == "null" {
		value = []byte(noData)
	}
	err = s.parseData(&d, value)
	return d, err
}

// noData is the default for a CloudEvent's data, which is optional.
const noData = "{}"

// IsBinaryCloudEvent reports whether the headers hold a CloudEvent's attributes
// and the value only its data. A structured CloudEvent may repeat them there.
func IsBinaryCloudEvent(headers domain.Headers) bool {
	return headers.Get("ce_specversion") != "" && !strings.HasPrefix(strings.ToLower(headers.Get("content-type")), "application/cloudevents")
}

// cloudEvent reads a structured CloudEvent. The Draft has Data, not yet
// checked, only if the event has no data member.
func (env *envelope) cloudEvent() (Draft, error) {
	if err := env.checkOnce(base64Member); err != nil {
		return Draft{}, err
	}
	var err error
	text := func(m member) string {
		value, textErr := env.text(m)
		err = cmp.Or(err, textErr)
		return string(value)
	}
	workspace, err := env.workspace(cloudWorkspaceMember)
	attributes := cloudAttributes{
		specVersion: text(specVersionMember),
		id:          text(idMember),
		source:      text(sourceMember),
		eventType:   text(typeMember),
		time:        text(timeMember),
		workspace:   string(workspace),
	}
	encoded := text(base64Member)
	if err != nil {
		return Draft{}, err
	}
	if string(env.members[dataMember]) == "null" {
		env.members[dataMember] = nil
	}
	d, err := attributes.draft()
	if err != nil || env.members[dataMember] != nil {
		return d, err
	}
	if encoded == "" {
		d.Data = []byte(noData)
	} else if d.Data, err = base64.StdEncoding.DecodeString(encoded); err != nil {
		return Draft{}, domain.InvalidField("data_base64", "is not base64; encode a JSON object, or give it as data")
	}
	return d, nil
}

type cloudAttributes struct {
	specVersion, id, source, eventType, time, workspace string
}

func (a cloudAttributes) draft() (Draft, error) {
	switch {
	case a.specVersion != "1.0":
		return Draft{}, domain.InvalidField("specversion", `must be "1.0", the one version of CloudEvents that Hooklog reads`)
	case a.id == "":
		return Draft{}, domain.InvalidField("id", "is missing; a CloudEvent needs one")
	case a.source == "":
		return Draft{}, domain.InvalidField("source", "is missing; a CloudEvent needs one")
	}
	// A CloudEvent's id is unique only within its source, and an event's within a workspace.
	d := Draft{Event: domain.Event{ID: ScopeID(a.source, a.id), Type: a.eventType}}
	err := checkProducerType(d.Type)
	if err != nil {
		return Draft{}, err
	}
	if d.Time, err = optionalTime("time", a.time); err != nil {
		return Draft{}, err
	}
	err = d.setWorkspace("workspaceid", []byte(a.workspace))
	return d, err
}
