package destination

import (
	"context"
	"encoding/base64"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hooklog/hooklog/consumers/httpclient"
	"github.com/hooklog/hooklog/domain"
)

// HTTPFormat is the request and response format of a kind that speaks HTTP. It
// is safe for concurrent use. What ClassifyResponse learns (a chat's new id, an
// event that an index rejected) may change the next request.
type HTTPFormat interface {
	Describe() Description
	BatchLimits() BatchLimits
	// BuildRequest renders items. The headers are shared: append, but do not modify.
	BuildRequest(items []DeliveryItem, now time.Time) (domain.Headers, []byte)
	// ClassifyResponse returns an Outcome for each of the request's items.
	ClassifyResponse(r domain.Response, items []DeliveryItem, now time.Time) []Outcome
	getBase() *base
}

// HTTPTarget is the Target of an HTTPFormat.
type HTTPTarget struct{ HTTPFormat }

// registerHTTP is Register for a kind that speaks HTTP.
func registerHTTP[C any](k Kind, parse func(base, C) (HTTPFormat, error)) {
	Register(k, func(d Description, config C) (Target, error) {
		format, err := parse(base{Description: d}, config)
		if err != nil {
			return nil, err
		}
		return HTTPTarget{format}, nil
	})
}

// Render implements Target.
func (t HTTPTarget) Render(item DeliveryItem) []byte {
	if renderer, ok := t.HTTPFormat.(interface{ Render(DeliveryItem) []byte }); ok {
		return renderer.Render(item)
	}
	_, body := t.BuildRequest([]DeliveryItem{item}, item.Delivery.UpdatedAt)
	return body
}

// Open implements Target.
func (t HTTPTarget) Open(o Options) (_ Destination, err error) {
	description, material := t.Describe(), httpclient.NewTLS(o.Auth)
	d := &httpDestination{HTTPFormat: t.HTTPFormat, headers: o.Headers, timeout: o.Timeout}
	d.redactor.addSecrets(description.Secrets...)
	_, isWebhook := t.HTTPFormat.(*webhook)
	d.redactor.scanRequests = !isWebhook
	if basic := o.Auth.Basic; basic != nil {
		d.headers = append(slices.Clip(d.headers), newBasicAuthHeader(basic.Username, basic.Password))
		d.redactor.addSecrets(basic.Password)
	}
	for _, h := range d.headers {
		d.redactor.addHeader(h)
	}
	if grant := o.Auth.OAuth2; grant != nil {
		// A receiver with a private CA often has a token server with a public one.
		tokenMaterial := material
		tokenMaterial.AlsoPublic = material.CAPEM != ""
		d.tokens = &tokenSource{grant: *grant, userAgent: t.Describe().product.title}
		if d.tokens.poster, err = o.Network.NewPoster(grant.TokenURL, tokenMaterial); err != nil {
			return nil, err
		}
		d.redactor.addSecrets(grant.ClientSecret)
	}
	d.poster, err = o.Network.NewPoster(description.URL, material)
	if fallbackURL := t.getBase().fallbackURL; fallbackURL != "" && err == nil {
		p := &fallbackPoster{posters: [2]Poster{d.poster}}
		p.posters[1], err = o.Network.NewPoster(fallbackURL, material)
		d.poster = p
	}
	return d, err
}

func newBasicAuthHeader(user, password string) domain.Header {
	return domain.Header{Name: "Authorization", Value: "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))}
}

type httpDestination struct {
	HTTPFormat
	poster  Poster
	timeout time.Duration
	// headers are the custom and basic authentication headers.
	headers domain.Headers
	// tokens is nil without OAuth2.
	tokens   *tokenSource
	redactor redactor
	isolator isolator
}

func (d *httpDestination) Deliver(ctx context.Context, items []DeliveryItem) []Outcome {
	if d.BatchLimits().Events == 1 {
		return d.send(items, d.timeout)
	}
	ctx, cancel := context.WithTimeout(ctx, d.timeout)
	defer cancel()
	return d.isolator.deliver(ctx, items, func(ctx context.Context, items []DeliveryItem) []Outcome {
		return d.send(items, getRemainingTime(ctx))
	})
}

func (d *httpDestination) send(items []DeliveryItem, timeout time.Duration) []Outcome {
	headers, response, redactor := d.post(items, timeout)
	outcomes := d.ClassifyResponse(response, items, time.Now())
	redactor.recordExchange(outcomes, headers, response)
	outcomes[0].Immediate = response.Immediate
	return outcomes
}

// post returns the headers sent, the response, and the redactor for both.
func (d *httpDestination) post(items []DeliveryItem, timeout time.Duration) (domain.Headers, domain.Response, redactor) {
	extra, redactor := d.headers, d.redactor
	var bearer domain.Header
	if d.tokens != nil {
		token, err := d.tokens.getToken()
		if err != nil {
			return nil, domain.Response{Error: err.Error(), Local: httpclient.IsLocalError(err)}, redactor
		}
		bearer = domain.Header{Name: "Authorization", Value: "Bearer " + token}
		extra, redactor = append(slices.Clip(extra), bearer), redactor.withHeader(bearer)
	}
	headers, body := d.BuildRequest(items, time.Now())
	headers = append(headers, extra...)
	response := d.poster.Post(httpclient.Request{Headers: headers, Body: body, MaxBody: d.getBase().maxResponseBytes, Timeout: timeout})
	if d.tokens != nil && response.Status == http.StatusUnauthorized {
		d.tokens.discardToken(bearer.Value)
	}
	return headers, response, redactor
}

// Close does nothing: idle connections belong to the pool that all endpoints share.
func (*httpDestination) Close() error { return nil }

// fallbackPoster posts to whichever of two URLs exists.
type fallbackPoster struct {
	posters [2]Poster
	// current is the index of the last poster whose URL existed.
	current atomic.Int32
}

func (p *fallbackPoster) Post(r httpclient.Request) domain.Response {
	isMissing := func(response domain.Response) bool {
		return response.Status == http.StatusNotFound || response.Status == http.StatusMethodNotAllowed
	}
	index := p.current.Load()
	response := p.posters[index].Post(r)
	if isMissing(response) {
		r.Timeout = max(r.Timeout-response.Duration, time.Millisecond)
		if response = p.posters[1-index].Post(r); response.OK() {
			p.current.Store(1 - index)
		}
	}
	return response
}
