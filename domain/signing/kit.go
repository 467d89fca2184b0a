package signing

import "fmt"

// Kit is all that a receiver's author needs to verify a scheme.
type Kit struct {
	Scheme    string     `json:"scheme"`
	Algorithm string     `json:"algorithm"`
	Headers   KitHeaders `json:"headers"`
	// Key says how the secret becomes the key.
	Key             string `json:"key"`
	MessageFormat   string `json:"message_format"`
	SignatureFormat string `json:"signature_format"`
	// ToleranceSeconds is 0 where no time is signed.
	ToleranceSeconds int64     `json:"tolerance_seconds"`
	Vector           KitVector `json:"vector"`
}

// KitHeaders names the headers by what they carry.
type KitHeaders struct {
	Signature         string `json:"signature"`
	PreviousSignature string `json:"previous_signature,omitempty"`
	Timestamp         string `json:"timestamp,omitempty"`
	DeliveryID        string `json:"delivery_id,omitempty"`
	EventID           string `json:"event_id,omitempty"`
	Event             string `json:"event,omitempty"`
}

// KitVector is a worked example under a made-up secret. Signature is the whole
// value of the signature header.
type KitVector struct {
	Secret     string `json:"secret"`
	PublicKey  string `json:"public_key,omitempty"`
	DeliveryID string `json:"delivery_id"`
	EventID    string `json:"event_id,omitempty"`
	Timestamp  string `json:"timestamp"`
	Body       string `json:"body"`
	Signature  string `json:"signature"`
}

// Kit describes the scheme. It is the same for every endpoint.
func (s *Scheme) Kit() Kit { return s.buildKit("link.created") }

// WhiteLabelKit is Kit with an example that is not about links.
func (s *Scheme) WhiteLabelKit() Kit { return s.buildKit("example.event") }

func (s *Scheme) buildKit(exampleType string) Kit {
	f := s.format
	kit := Kit{
		Scheme:    s.Name,
		Algorithm: s.algorithm.name,
		Headers: KitHeaders{
			Signature:         f.SignatureHeader,
			PreviousSignature: f.PreviousHeader,
			Timestamp:         f.TimestampHeader,
			DeliveryID:        f.IDHeader,
			EventID:           f.EventIDHeader,
			Event:             f.EventHeader,
		},
		Key:             s.secrets.keyHelp,
		MessageFormat:   f.Message,
		SignatureFormat: s.signatureFormat(),
		Vector:          s.buildVector(exampleType),
	}
	if s.SignsTime() {
		kit.ToleranceSeconds = toleranceSeconds
	}
	return kit
}

func (s *Scheme) signatureFormat() string {
	f := s.format
	signature := f.Prefix + "{" + f.Encoding + "}"
	if f.TimestampPrefix == "" {
		return signature
	}
	return f.TimestampPrefix + timestampPlaceholder + f.Separator + signature
}

func (s *Scheme) buildVector(exampleType string) KitVector {
	v := KitVector{
		Secret:     s.secrets.example,
		PublicKey:  s.PublicKey(s.secrets.example),
		DeliveryID: s.publicID(1001),
		Timestamp:  "1789000000",
		Body:       `{"type":"` + exampleType + `","workspace_id":42}`,
	}
	if s.format.EventIDHeader != "" {
		v.EventID = "evt-1"
	}
	k, err := s.key(v.Secret)
	if err != nil {
		panic(fmt.Sprintf("signing: the example secret of %s is unusable: %v", s.Name, err))
	}
	v.Signature = s.signatureList([]key{k}, content{id: v.DeliveryID, eventID: v.EventID, timestamp: v.Timestamp, body: []byte(v.Body)})
	return v
}
