package domain

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"time"
)

// Annotations are the optional members that follow id in a stored envelope.
// The feed and the firehose carry them; deliveries do not.
type Annotations struct {
	// Channels narrow the endpoints that get the event.
	Channels []string `json:"channels,omitempty" maxItems:"10" doc:"An endpoint with channels gets only the events that share one."`
	// Scrubbed lists the paths of the members that were removed as secrets.
	Scrubbed  []string          `json:"scrubbed,omitempty" doc:"The paths of the members that were removed as secrets."`
	Watermill *WatermillMessage `json:"watermill,omitzero" doc:"Set by the Watermill publisher."`
	Message   *MessageIdentity  `json:"message,omitzero" doc:"Set on a message with an eventId from Svix's API."`
	// Test is set on a webhook.test whose data is another type's example.
	Test *TestExample `json:"test,omitzero" doc:"Set on a webhook.test whose data is another type's example."`
}

// WatermillMessage is what a Watermill message has besides its payload. An
// event with one is a duplicate only of an event of the same type.
type WatermillMessage struct {
	UUID     string            `json:"uuid" maxLength:"128"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

// MessageIdentity is the identity of a message whose event id derives from its uid.
type MessageIdentity struct {
	UID string `json:"uid"`
	// RequestID tells a retry of the request from another request with the same UID.
	RequestID string `json:"request_id"`
}

// GetMessageIdentity returns the zero value unless e is a message with a uid.
func (e *Event) GetMessageIdentity() MessageIdentity {
	if e.Annotations == nil || e.Annotations.Message == nil {
		return MessageIdentity{}
	}
	return *e.Annotations.Message
}

// GetChannels returns nil for an event without channels.
func (e *Event) GetChannels() []string {
	if e.Annotations == nil {
		return nil
	}
	return e.Annotations.Channels
}

// TestExample names the type that a test event is sent as.
type TestExample struct {
	Type string `json:"type"`
}

// Limits on annotations.
const (
	MaxChannels       = 10
	MaxWatermillBytes = 8 << 10
)

// Annotate returns e's annotations for changing, adding them if it has none.
func (e *Event) Annotate() *Annotations {
	if e.Annotations == nil {
		e.Annotations = &Annotations{}
	}
	return e.Annotations
}

var lenientJSON = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true), json.Deterministic(true))

func (a *Annotations) appendMembers(b []byte) []byte {
	object, _ := json.Marshal(a, lenientJSON) // strings always encode
	if members := object[1 : len(object)-1]; len(members) > 0 {
		b = append(append(b, ','), members...)
	}
	return b
}

// isAnnotated relies on every annotation being an array or an object.
func isAnnotated(envelope []byte) bool {
	return bytes.HasSuffix(envelope, []byte("]}")) || bytes.HasSuffix(envelope, []byte("}}"))
}

func parseAnnotatedEnvelope(b []byte) (Event, error) {
	var v struct {
		Type      string         `json:"type"`
		Workspace WorkspaceID    `json:"workspace_id"`
		Alias     string         `json:"workspace_key"`
		Time      time.Time      `json:"timestamp"`
		Data      jsontext.Value `json:"data"`
		ID        string         `json:"id"`
		Annotations
	}
	err := json.Unmarshal(b, &v, lenientJSON)
	return Event{ID: v.ID, Workspace: v.Workspace, WorkspaceAlias: v.Alias, Type: v.Type, Time: v.Time, Data: v.Data, Annotations: &v.Annotations}, err
}

// Outgoing returns the event and the envelope that receivers get. They are e and
// storedEnvelope themselves unless e has annotations. A test of an event type is
// sent as that type, with "test":true in the envelope.
func (e Event) Outgoing(storedEnvelope []byte) (Event, []byte) {
	if e.Annotations == nil {
		return e, storedEnvelope
	}
	test := e.Annotations.Test
	if e.Annotations = nil; test == nil {
		return e, e.Envelope()
	}
	e.Type = test.Type
	envelope := e.Envelope()
	return e, append(envelope[:len(envelope)-1], `,"test":true}`...)
}
