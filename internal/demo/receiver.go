package demo

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	verifier "github.com/hooklog/hooklog/consumers/receiver"
)

// receiver plays a customer's server. It also owns the demo's output.
type receiver struct {
	origin   string
	listener net.Listener
	server   http.Server
	failed   atomic.Bool

	mu  sync.Mutex
	out io.Writer
}

func listen(out io.Writer) (*receiver, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	return &receiver{origin: "http://" + l.Addr().String(), listener: l, out: out, server: http.Server{ReadHeaderTimeout: 10 * time.Second}}, nil
}

func (r *receiver) url() string { return r.origin + "/webhook" }

func (r *receiver) say(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	fmt.Fprintf(r.out, format+"\n", args...)
}

func (r *receiver) serve(secret string) error {
	check, err := verifier.New(verifier.Config{Secrets: []string{secret}})
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	sampleReceivers(mux)
	r.server.Handler = mux
	mux.Handle("/webhook", check.Middleware(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		d, _ := verifier.FromContext(request.Context())
		status, note := http.StatusOK, ""
		if d.Type == "link.updated" && !r.failed.Swap(true) {
			status, note = http.StatusServiceUnavailable, "; Hooklog will retry in a second"
		}
		r.say("  %-13s delivery %s  signature verified, answering %d%s", d.Type, d.ID, status, note)
		w.WriteHeader(status)
		fmt.Fprintln(w, http.StatusText(status))
	})))
	go func() { _ = r.server.Serve(r.listener) }() // until close
	return nil
}

func (r *receiver) close() {
	_ = r.server.Close()
	_ = r.listener.Close()
}
