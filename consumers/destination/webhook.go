package destination

import (
	"net/http"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/netpolicy"
	"github.com/hooklog/hooklog/domain/signing"
)

// webhook is the format of the signed kinds.
type webhook struct {
	base
	scheme            *signing.Scheme
	signer            *signing.Signer
	previousExpiresAt time.Time
}

// NewWebhook returns the Target of a signed endpoint. secrets.Previous also
// signs until previousExpiresAt.
func NewWebhook(scheme *signing.Scheme, secrets *domain.EndpointSecrets, previousExpiresAt time.Time, whiteLabel bool) (Target, error) {
	signer, err := scheme.Signer(secrets.Secret, secrets.Previous)
	w := &webhook{scheme: scheme, signer: signer, previousExpiresAt: previousExpiresAt, URL: secrets.URL, limits: BatchLimits{Events: 1}}
	if w.product = defaultProduct; whiteLabel {
		w.product = whiteLabelProduct
	}
	w.MaskedURL, w.Secrets = netpolicy.Mask(secrets.URL)
	w.Secrets = append(w.Secrets, secrets.Secret, secrets.Previous)
	sample := []byte("{}")
	w.limits.SendsInPlace = &scheme.Body(signing.Message{Event: domain.Event{Data: sample}, Envelope: sample})[0] == &sample[0]
	return HTTPTarget{w}, err
}

// SigningMessage returns the input of a signing scheme for the item.
func (item *DeliveryItem) SigningMessage() signing.Message {
	d := &item.Delivery
	return signing.Message{
		Event: item.Event.Event, Envelope: item.Event.Envelope,
		Delivery: d.ID, RedeliveryOf: d.RedeliveryOf, Root: d.Root, CreatedAt: d.CreatedAt,
	}
}

func (w *webhook) BuildRequest(items []DeliveryItem, now time.Time) (domain.Headers, []byte) {
	m := items[0].SigningMessage()
	m.WhiteLabel = w.product == whiteLabelProduct
	body := items[0].Body
	if body == nil {
		body = w.scheme.Body(m)
	}
	headers := w.signer.Sign(make(domain.Headers, 0, 8), m, body, now, now.Before(w.previousExpiresAt))
	if items[0].Delivery.EventType == domain.TypeTest && m.Event.Type != domain.TypeTest {
		headers = append(headers, domain.Header{Name: "X-Webhook-Test", Value: "true"}) // not every body has the envelope's marker
	}
	return headers, body
}

func (w *webhook) ClassifyResponse(r domain.Response, _ []DeliveryItem, now time.Time) []Outcome {
	o := classifyStatus(r, now)
	o.Gone = r.Status == http.StatusGone && w.scheme.GoneDisables
	return []Outcome{o}
}
