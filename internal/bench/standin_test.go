package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// TestMain lets the test binary play the servers that the harness starts.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != "relay" && os.Args[1] != "serve" {
		os.Exit(m.Run())
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	flags := flag.NewFlagSet("", flag.ExitOnError)
	listen, data := flags.String("listen", "", ""), flags.String("data", "", "")
	flags.String("allow-network", "", "")
	_ = flags.Parse(os.Args[2:])
	if os.Args[1] == "relay" {
		_ = ServeRelay(ctx, *listen, os.Getenv("HOOKLOG_ADMIN_TOKEN"))
		return
	}
	_ = os.MkdirAll(filepath.Join(*data, "projections"), 0o700)
	go func() { log.Fatal(http.ListenAndServe(*listen, newStandIn(os.Getenv("STAND_IN_FAULT")))) }()
	<-ctx.Done()
}

// standIn serves the calls that the harness makes, from memory. Unlike the
// real server it can be told to lose or double a delivery.
type standIn struct {
	fault string

	mu            sync.Mutex
	ids, sequence int
	workspaces    map[string][]*standInEndpoint
	endpoints     map[string]*standInEndpoint
	history       []relayEvent
}

type standInEndpoint struct {
	endpoint
	paused bool
	held   []relayEvent
}

func newStandIn(fault string) http.Handler {
	s := &standIn{fault: fault, workspaces: map[string][]*standInEndpoint{}, endpoints: map[string]*standInEndpoint{}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /readyz", func(http.ResponseWriter, *http.Request) {})
	for path, handle := range map[string]func(*http.Request, []byte) error{
		"":                            func(*http.Request, []byte) error { return nil },
		"/{w}/webhooks":               s.addEndpoint,
		"/{w}/webhooks/{id}/{action}": s.act,
		"/{w}/events":                 func(r *http.Request, b []byte) error { return s.publish(r, fmt.Appendf(nil, "[%s]", b)) },
		"/{w}/events/batch":           s.publish,
	} {
		mux.HandleFunc("POST /v1/workspaces"+path, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			s.mu.Lock()
			defer s.mu.Unlock()
			if s.ids++; s.ids == 50 {
				w.WriteHeader(http.StatusTooManyRequests)
			} else if err := handle(r, body); err != nil {
				http.Error(w, err.Error(), http.StatusUnprocessableEntity)
			} else {
				fmt.Fprintf(w, `{"id":%d}`, s.ids)
			}
		})
	}
	mux.HandleFunc("GET /v1/workspaces/{w}/events/stream", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("PUT /api/v1/event-type/{name}", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("POST /api/v1/", func(w http.ResponseWriter, r *http.Request) { serveSvixRequest(mux, w, r) })
	return mux
}

var svixToNative = strings.NewReplacer("/api/v1/app", "/v1/workspaces", "/endpoint", "/webhooks", "/msg", "/events", `"filterTypes"`, `"events"`, `"eventType"`, `"type"`)

// serveSvixRequest translates a request of Svix's API for native, and its id to a string.
func serveSvixRequest(native http.Handler, w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	response := httptest.NewRecorder()
	native.ServeHTTP(response, httptest.NewRequest(r.Method, svixToNative.Replace(r.URL.Path), strings.NewReader(svixToNative.Replace(string(body)))))
	var created struct{ ID int }
	_ = json.Unmarshal(response.Body.Bytes(), &created) // an error has no id
	w.WriteHeader(response.Code)
	fmt.Fprintf(w, `{"id":"%d"}`, created.ID)
}

func (s *standIn) addEndpoint(r *http.Request, body []byte) error {
	e, w := &standInEndpoint{}, r.PathValue("w")
	s.endpoints[strconv.Itoa(s.ids)], s.workspaces[w] = e, append(s.workspaces[w], e)
	return json.Unmarshal(body, &e.endpoint)
}

func (s *standIn) act(r *http.Request, _ []byte) error {
	e := s.endpoints[r.PathValue("id")]
	events := e.held
	if r.PathValue("action") == "replays" {
		events = s.history
	}
	e.paused, e.held = r.PathValue("action") == "pause", nil
	s.route(e, events)
	return nil
}

func (s *standIn) publish(r *http.Request, body []byte) error {
	var events []relayEvent
	err := json.Unmarshal(body, &events)
	s.history = append(s.history, events...)
	for _, e := range s.workspaces[r.PathValue("w")] {
		s.route(e, events)
	}
	return err
}

func (s *standIn) route(e *standInEndpoint, events []relayEvent) {
	for _, event := range events {
		switch {
		case e.Kind == "" && !slices.Contains(e.Events, event.Type):
		case e.paused:
			e.held = append(e.held, event)
		default:
			s.sequence++
			if s.sequence == 7 && s.fault == "swap" {
				event = s.history[0]
			}
			if s.sequence != 7 || s.fault != "lose" {
				go deliverTwice(e.URL, s.sequence, event.Data)
			}
		}
	}
}

var standInClient = &http.Client{Transport: &http.Transport{MaxConnsPerHost: 2}}

// deliverTwice sends everything again, which is a retry or else a repeat.
func deliverTwice(url string, id int, body []byte) {
	for range 2 {
		request, _ := http.NewRequest(http.MethodPost, url, bytes.NewReader(body))
		request.Header.Set("X-Webhook-Delivery", strconv.Itoa(id))
		if response, err := standInClient.Do(request); err == nil {
			_, _ = io.Copy(io.Discard, response.Body)
			response.Body.Close()
		}
	}
}
