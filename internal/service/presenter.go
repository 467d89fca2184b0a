package service

import (
	"cmp"
	"encoding/json"
	"encoding/json/jsontext"
	"net/url"
	"slices"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/encryption"
	"github.com/hooklog/hooklog/schemas/record"
)

// maxChainHistory is the number of attempts that a listed redelivery chain includes.
const maxChainHistory = 10

// presenter converts stored deliveries to API values, without what the caller may not read.
type presenter struct {
	env     *txn.Env
	formats Formats
}

// canReadPayload reports whether the caller may read such a delivery's body and responses.
func canReadPayload(scope Scope, e *domain.Endpoint, eventType string) bool {
	return (!e.Firehose && eventType != domain.TypeAudit) || scope.Can(domain.ReadEverything)
}

// restrictURL returns only the scheme and host to a role that cannot edit, since
// masking cannot recognize every secret in a path or a query.
func restrictURL(scope Scope, maskedURL string) string {
	if scope.Can(domain.ReadEverything) {
		return maskedURL
	}
	u, err := url.Parse(maskedURL)
	if err != nil || u.Host == "" {
		return ""
	}
	return u.Scheme + "://" + u.Host
}

// decryptResponse returns false if there is no response or its key has been retired.
func (p presenter) decryptResponse(encrypted []byte) (record.Response, bool) {
	plaintext, err := p.env.Keyring.Decrypt(encryption.Response, encrypted)
	if err != nil {
		return record.Response{}, false
	}
	response, err := record.DecodeResponse(plaintext)
	return response, err == nil
}

func (p presenter) toAPITestResult(scope Scope, e *domain.Endpoint, t *domain.TestResult) api.TestResult {
	result := api.TestResult{
		Delivered: t.Success, StatusCode: nilIfZero(t.Status), DurationMS: t.Duration.Milliseconds(), Error: nilIfZero(t.Error),
		DeliveryID: p.env.PublicID(e, &domain.Delivery{}, t.Delivery), TestedAt: t.At,
	}
	if response, ok := p.decryptResponse(t.EncryptedResponse); ok && canReadPayload(scope, e, domain.TypeTest) {
		result.ResponseExcerpt = string(response.Body)
	}
	return result
}

// deliveryPresenter is a presenter for one endpoint and one caller.
type deliveryPresenter struct {
	presenter
	scope    Scope
	endpoint *domain.Endpoint
	policy   domain.RetryPolicy
	// render is created on first use, since that may decrypt the endpoint's secrets.
	render func(*domain.Delivery, *record.Event) []byte
	// payloadBytes is the size of the payloads loaded so far.
	payloadBytes int
}

func (p presenter) forEndpoint(scope Scope, e *domain.Endpoint) *deliveryPresenter {
	return &deliveryPresenter{presenter: p, scope: scope, endpoint: e, policy: p.formats.Policy(e)}
}

// toSummary returns a delivery without its payload.
func (p *deliveryPresenter) toSummary(d *domain.Delivery) api.Delivery {
	formatID := func(id domain.DeliveryID) string {
		if id == 0 {
			return ""
		}
		return p.env.PublicID(p.endpoint, d, id)
	}
	row := api.Delivery{
		ID: formatID(d.ID), WebhookID: d.Endpoint, EventID: d.EventID, EventType: d.EventType, Status: d.Status.String(),
		ResponseStatus: nilIfZero(d.ResponseStatus), Attempts: d.Attempts, MaxAttempts: nilIfZero(p.getMaxAttempts(d)),
		CreatedAt: d.CreatedAt, LastError: nilIfZero(d.LastError), DeadLetter: d.DeadLetter(),
		RedeliveryOf: formatID(d.RedeliveryOf), DeliveryRoot: formatID(d.Root), RedeliveredAs: formatID(d.Successor),
	}
	if d.ResponseClass() != domain.NotTried {
		row.DurationMS = new(d.Duration.Milliseconds())
	}
	if d.Status != domain.Pending {
		row.CompletedAt = timeOrNil(d.CompletedAt())
	} else if d.Attempts > 0 {
		row.NextRetryAt = timeOrNil(d.DueAt)
	}
	return row
}

func (p *deliveryPresenter) getMaxAttempts(d *domain.Delivery) int {
	switch {
	case d.Origin == domain.Tested:
		return 1
	case p.policy.Unlimited:
		return 0
	case d.Status == domain.Pending || d.MaxAttempts == 0:
		return max(p.policy.MaxAttempts(), d.Attempts)
	}
	return d.MaxAttempts
}

// loadPayload returns a delivery with its payload, and the request body, which is nil if withheld.
func (p *deliveryPresenter) loadPayload(v *projections.View, d *domain.Delivery) (row api.Delivery, body []byte, err error) {
	if row, err = p.loadSummary(v, d); err != nil {
		return row, nil, err
	}
	if !canReadPayload(p.scope, p.endpoint, d.EventType) {
		row.Withheld = "role"
		return row, nil, nil
	}
	event, err := v.Events.Get(d.Event)
	switch {
	case err != nil:
	case event == nil:
		row.Withheld = "expired"
	case event.Erased():
		row.Withheld = "erased"
	default:
		if p.render == nil {
			p.render = p.formats.Renderer(p.endpoint)
		}
		body = p.render(d, event.Event)
		if row.Payload = body; !jsontext.Value(body).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) {
			row.Payload, err = json.Marshal(string(body))
		}
		p.payloadBytes += len(row.Payload)
	}
	return row, body, err
}

func (p *deliveryPresenter) toDelivery(v *projections.View, d *domain.Delivery) (api.Delivery, error) {
	row, _, err := p.loadPayload(v, d)
	return row, err
}

var resultNames = map[domain.Result]string{
	domain.Success: "delivered", domain.Failure: "failed", domain.Rejection: "rejected", domain.Deferral: "deferred",
}

func toAttemptSummary(number int, a record.Attempt) api.Attempt {
	return api.Attempt{
		Number: number, StartedAt: a.StartedAt.Truncate(time.Millisecond), DurationMS: a.Duration.Milliseconds(), Result: resultNames[a.Result],
		ResponseStatus: nilIfZero(a.Status), Error: nilIfZero(a.Error), RequestHeaders: map[string]string{},
	}
}

func (p *deliveryPresenter) toDetail(v *projections.View, d *domain.Delivery) (detail api.DeliveryDetail, err error) {
	row, body, err := p.loadPayload(v, d)
	if err != nil {
		return detail, err
	}
	if detail.Delivery = row; body != nil {
		detail.Body = new(string(body))
	}
	detail.History, err = p.listAttempts(v, d, row.Withheld == "")
	return detail, err
}

// listAttempts returns d's attempts, oldest first.
func (p *deliveryPresenter) listAttempts(v *projections.View, d *domain.Delivery, withResponses bool) ([]api.Attempt, error) {
	rows, err := v.Deliveries.ListAttemptRows(d.Endpoint, d.ID)
	erased, erasedErr := v.Events.ListErasedResponses(d.ID)
	attempts := make([]api.Attempt, len(rows))
	for i := range rows {
		a, err := rows[i].Attempt()
		if err != nil {
			return nil, err
		}
		attempts[i] = toAttemptSummary(i+1, a)
		attempts[i].URL, attempts[i].RequestHeaders = restrictURL(p.scope, p.endpoint.GetURLAt(a.StartedAt)), toHeaderMap(a.Request)
		if response, ok := p.decryptResponse(a.EncryptedResponse); ok && withResponses && erasedErr == nil && !slices.Contains(erased, rows[i].Version) {
			attempts[i].ResponseHeaders, attempts[i].ResponseBody = toHeaderMap(response.Headers), new(string(response.Body))
		}
	}
	return attempts, cmp.Or(err, erasedErr)
}

// toRedelivery returns the redelivery chain that ends in last.
func (p *deliveryPresenter) toRedelivery(v *projections.View, last *domain.Delivery) (api.Redelivery, error) {
	chain := api.Redelivery{
		DeliveryRoot: p.env.PublicID(p.endpoint, last, last.ChainRoot()), EventID: last.EventID, EventType: last.EventType,
		Status: "still_failing", History: []api.Attempt{},
	}
	recovered, err := isRecovered(v, last)
	switch {
	case err != nil:
		return chain, err
	case recovered || last.Status == domain.Delivered:
		chain.Status = "recovered"
	case last.Status == domain.Pending:
		chain.Status = "retrying"
	}
	d, err := v.Deliveries.Get(last.Endpoint, last.ChainRoot())
	for d = cmp.Or(d, last); d != nil && err == nil; d, err = v.Deliveries.Get(d.Endpoint, d.Successor) {
		attempts, err := v.Deliveries.ListAttempts(d.Endpoint, d.ID)
		if err != nil {
			return chain, err
		}
		for _, a := range attempts {
			chain.Attempts++
			chain.History = append(chain.History, toAttemptSummary(chain.Attempts, a))
		}
		chain.Deliveries = append(chain.Deliveries, p.toSummary(d))
	}
	chain.History = chain.History[max(len(chain.History)-maxChainHistory, 0):]
	return chain, err
}

// DeliveryRow is a delivery without its payload.
type DeliveryRow struct {
	api.Delivery
	// RetryError says why the delivery's state does not allow a retry; it is empty if it does.
	RetryError string
	// Cursor starts a page at this delivery.
	Cursor string
}

// toRow evaluates the domain's retry rules without applying their result.
func (p *deliveryPresenter) toRow(v *projections.View, d *domain.Delivery) (DeliveryRow, error) {
	summary, err := p.loadSummary(v, d)
	if err != nil {
		return DeliveryRow{}, err
	}
	row := DeliveryRow{Delivery: summary, Cursor: *formatCursor(int64(d.ID) + 1)}
	_, retryErr := d.Requeue(d.UpdatedAt)
	if scheme := p.env.SchemeOf(p.endpoint, &domain.Delivery{}); scheme != nil && scheme.Redelivers {
		last := d
		for last.Successor != 0 {
			next, err := v.Deliveries.Get(d.Endpoint, last.Successor)
			if next == nil {
				return row, err
			}
			last = next
		}
		_, _, retryErr = d.Redeliver(*last, 0, d.UpdatedAt)
	}
	if retryErr != nil {
		row.RetryError = retryErr.Error()
	}
	return row, nil
}

func toHeaderMap(headers domain.Headers) map[string]string {
	m := make(map[string]string, len(headers))
	for _, h := range headers {
		if earlier, repeated := m[h.Name]; repeated {
			h.Value = earlier + ", " + h.Value
		}
		m[h.Name] = h.Value
	}
	return m
}
