package receiver

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	"github.com/hooklog/hooklog/domain/signing"
)

// Delivery is a verified request.
type Delivery struct {
	// ID is the delivery's id in the sender's log. Only linkharbor and the
	// standard schemes sign it: use it to look things up, and Key to drop repeats.
	ID string
	// EventID is the event's id, if the scheme has a header for it.
	EventID string
	// Type is the event's type, from the signed body. Where the body is bare
	// data it comes from a header, which is not signed.
	Type string
	// Data is the event's data, byte for byte as published.
	Data json.RawMessage
	// Body is the whole body.
	Body []byte
	// Key is the same on every repeat of the delivery. It is "" in a custom
	// scheme that sends bare data and no id, where repeats cannot be told.
	Key string
}

func readDelivery(scheme *signing.Scheme, claim signing.Claim, body []byte) (Delivery, error) {
	d := Delivery{ID: claim.DeliveryID, EventID: claim.EventID, Type: claim.EventType, Data: body, Body: body}
	var envelope struct {
		Type  string          `json:"type"`
		Event string          `json:"event"`
		Root  string          `json:"delivery_root"`
		Data  json.RawMessage `json:"data"`
	}
	if !scheme.BareData() {
		if json.Unmarshal(body, &envelope) != nil {
			return Delivery{}, ErrBody
		}
		d.Type, d.Data = cmp.Or(envelope.Type, envelope.Event), envelope.Data
	}
	if d.Key = repeatKey(scheme, cmp.Or(envelope.Root, d.ID, d.EventID), body); scheme.SignsEventID() && !scheme.SignsID() {
		d.Key = d.EventID
	}
	return d, nil
}

// repeatKey rests on what is signed. Were it an unsigned id, whoever captured
// one request could have it handled again under a new id, or send it under the
// next delivery's id and so have that one dropped.
func repeatKey(scheme *signing.Scheme, id string, body []byte) string {
	switch {
	case scheme.SignsID():
		return id
	case !scheme.BareData():
		return digest("", body) // it holds the workspace's id and the event's
	case id != "":
		// Two events can have the same data, so the id must count too. That
		// stops the second attack but not the first.
		return digest(id, body)
	}
	return ""
}

func digest(id string, body []byte) string {
	h := sha256.New()
	h.Write([]byte(id + "\n"))
	h.Write(body)
	return hex.EncodeToString(h.Sum(nil)[:16])
}
