package signing

import "encoding/json/jsontext"

func init() { register(svix) }

// svix signs as Standard Webhooks does, but over the event's id, which is the
// same for every endpoint and every resend. The body is the event's data alone.
func svix(brand string) *Scheme {
	s := Custom{
		Name:            "svix",
		SignatureHeader: "svix-signature",
		TimestampHeader: "svix-timestamp",
		EventIDHeader:   "svix-id",
		Message:         "{event_id}.{timestamp}.{body}",
		Key:             "base64",
		Encoding:        "base64",
		Prefix:          "v1,",
		Separator:       " ",
		Body:            bodyData,
		RetrySchedule:   []int{5, 300, 1800, 7200, 18000, 36000, 36000},
	}.scheme(brand)
	s.body = Message.rawPayload
	return s
}

// rawPayload is the event's data, or its text if the data is a JSON string.
func (m Message) rawPayload() []byte {
	data := m.data()
	if jsontext.Value(data).Kind() != '"' {
		return data
	}
	text, _ := jsontext.AppendUnquote([]byte{}, data) // only a lone surrogate fails, and becomes U+FFFD
	return text
}
