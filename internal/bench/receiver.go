package bench

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"hash/maphash"
	"io"
	"log"
	"net"
	"strconv"
	"time"

	"github.com/valyala/fasthttp"
)

// maxOrigins bounds a receiver's ports; endpoints beyond that share them.
const maxOrigins = 100

// receiver serves a set of endpoints. It checks no signature and
// parses no JSON, since it shares the cores with what it measures.
type receiver struct {
	*deliveryTracker
	behaviour
	origins   []string
	listeners []net.Listener
	closed    chan struct{}
}

type behaviour struct {
	delay      time.Duration
	hang, sink bool
	tls        *tls.Config
}

func newReceiver(endpoints int, b behaviour) (*receiver, error) {
	r := &receiver{deliveryTracker: newDeliveryTracker(), behaviour: b, closed: make(chan struct{})}
	server := &fasthttp.Server{
		Handler:            r.handle,
		MaxRequestBodySize: 256 << 20,
		Logger:             log.New(io.Discard, "", 0),
	}
	for range min(endpoints, maxOrigins) {
		listener, err := listenOnLoopback()
		if err != nil {
			r.close()
			return nil, err
		}
		scheme := "http://"
		if b.tls != nil {
			scheme, listener = "https://", tls.NewListener(listener, b.tls)
		}
		r.listeners, r.origins = append(r.listeners, listener), append(r.origins, scheme+listener.Addr().String())
		go func() { _ = server.Serve(listener) }()
	}
	return r, nil
}

// close also responds to the requests left hanging, so that the server can stop at once.
func (r *receiver) close() {
	close(r.closed)
	r.closeListeners()
}

func (r *receiver) closeListeners() {
	for _, listener := range r.listeners {
		_ = listener.Close()
	}
}

func (r *receiver) url(endpoint int) string {
	if r.sink {
		return r.origins[endpoint%len(r.origins)] + "/services/collector/event"
	}
	return r.origins[endpoint%len(r.origins)] + "/" + strconv.Itoa(endpoint)
}

func (r *receiver) handle(request *fasthttp.RequestCtx) {
	switch {
	case r.hang:
		<-r.closed
	case r.sink:
		r.collect(request)
	default:
		s, _, found := nextStamp(request.PostBody())
		if r.delay >= time.Second {
			request.Request.ReleaseBody(0) // thousands of large bodies would wait in memory
		}
		if time.Sleep(r.delay); !found || !r.record(deliveryKey(request), s) {
			request.SetStatusCode(fasthttp.StatusInternalServerError)
		}
	}
}

// collect counts a batch's events. The workspace's audit events carry no stamp.
func (r *receiver) collect(request *fasthttp.RequestCtx) {
	body, _ := request.Request.BodyUncompressed()
	for s, rest, found := nextStamp(body); found; s, rest, found = nextStamp(rest) {
		r.record(s.event, s)
	}
	request.Success("application/json", []byte(`{"text":"Success","code":0}`))
}

var keySeed = maphash.MakeSeed()

func deliveryKey(request *fasthttp.RequestCtx) uint64 {
	header := &request.Request.Header
	if id := header.Peek("X-Webhook-Delivery"); id != nil {
		return maphash.Bytes(keySeed, id)
	}
	eventID := header.Peek("Svix-Id")
	if eventID == nil {
		eventID = header.Peek(outpostEventHeader)
	}
	return maphash.Bytes(keySeed, eventID) + maphash.Bytes(keySeed, header.RequestURI())
}

// selfSigned makes a certificate for 127.0.0.1 that is its own authority.
func selfSigned() (config *tls.Config, certPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{IPAddresses: []net.IP{{127, 0, 0, 1}}, NotAfter: time.Now().Add(24 * time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	config = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
	return config, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), err
}
