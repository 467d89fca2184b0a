package signing

import "encoding/hex"

// offsetLayout is RFC 3339 with +00:00 in place of Z.
const offsetLayout = "2006-01-02T15:04:05-07:00"

func init() { register(linkharbor) }

func linkharbor(brand string) *Scheme {
	s := Custom{
		Name:            "linkharbor",
		SignatureHeader: "X-LinkHarbor-Signature",
		TimestampHeader: "X-LinkHarbor-Timestamp",
		IDHeader:        "X-LinkHarbor-Delivery-Id",
		EventHeader:     "X-LinkHarbor-Event",
		Headers:         map[string]string{"X-LinkHarbor-Signature-Version": "v1"},
		Message:         "{timestamp}.{delivery_id}.{body}",
		Prefix:          "sha256=",
	}.scheme(brand)
	s.Schedule = []int{}
	s.Redelivers = true
	s.publicID = uuidOf
	s.body = linkharborBody
	s.secrets.generate = func(random [64]byte) string { return hex.EncodeToString(random[:16]) }
	s.secrets.example = "0123456789abcdef0123456789abcdef"
	return s
}

// linkharborBody quotes nothing: ids, event types and times need no escapes.
func linkharborBody(m Message) []byte {
	data := m.data()
	b := make([]byte, 0, len(data)+len(m.Event.Type)+224)
	b = append(append(b, `{"id":"`...), uuidOf(m.Delivery)...)
	b = append(append(b, `","event":"`...), m.Event.Type...)
	b = m.CreatedAt.UTC().AppendFormat(append(b, `","created_at":"`...), offsetLayout)
	b = append(append(b, `","data":`...), data...)
	if m.RedeliveryOf != 0 {
		b = append(append(b, `,"redelivery_of":"`...), uuidOf(m.RedeliveryOf)...)
		b = append(append(b, `","delivery_root":"`...), uuidOf(m.Root)...)
		b = append(b, '"')
	}
	return append(b, '}')
}
