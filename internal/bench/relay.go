package bench

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// relayWorkers is how many deliveries the relay has in flight. When they are
// all busy and its queue is full, publishers wait.
const relayWorkers = 128

// relay is the baseline: what a plain net/http program does with the same
// publish call if it signs, forwards and stores nothing. Keep it ordinary,
// neither slowed nor tuned, or ratios stop being comparable over time.
type relay struct {
	token  string
	client *http.Client
	queue  chan forward
	lastID atomic.Int64

	mu        sync.RWMutex
	endpoints map[string][]relayEndpoint
}

type relayEndpoint struct {
	endpoint
	secret []byte
}

type forward struct {
	to        relayEndpoint
	eventType string
	body      []byte
}

type relayEvent struct {
	Type      string          `json:"type"`
	Workspace json.Number     `json:"workspace_id"`
	Timestamp string          `json:"timestamp"`
	Data      json.RawMessage `json:"data"`
	ID        string          `json:"id"`
}

// ServeRelay runs the bare relay on addr until ctx ends.
func ServeRelay(ctx context.Context, addr, token string) error {
	r := &relay{
		token: "Bearer " + token,
		client: &http.Client{
			Timeout:   10 * time.Second,
			Transport: &http.Transport{MaxIdleConnsPerHost: relayWorkers, DisableCompression: true},
		},
		queue:     make(chan forward, 8*relayWorkers),
		endpoints: map[string][]relayEndpoint{},
	}
	for range relayWorkers {
		go r.work(ctx)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /readyz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("POST /v1/workspaces", func(w http.ResponseWriter, _ *http.Request) { r.writeCreated(w) })
	mux.HandleFunc("POST /v1/workspaces/{workspace}/webhooks", r.addEndpoint)
	mux.HandleFunc("POST /v1/workspaces/{workspace}/events", r.publish)
	server := &http.Server{Addr: addr, Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (r *relay) writeCreated(w http.ResponseWriter) {
	w.WriteHeader(http.StatusCreated)
	_ = json.NewEncoder(w).Encode(created{ID: r.lastID.Add(1)})
}

func (r *relay) decode(w http.ResponseWriter, request *http.Request, into any) bool {
	if request.Header.Get("Authorization") != r.token {
		http.Error(w, "wrong token", http.StatusUnauthorized)
		return false
	}
	if err := json.NewDecoder(request.Body).Decode(into); err != nil {
		http.Error(w, err.Error(), http.StatusUnprocessableEntity)
		return false
	}
	return true
}

func (r *relay) addEndpoint(w http.ResponseWriter, request *http.Request) {
	e := relayEndpoint{secret: []byte("whsec_" + randomHex(32))}
	if !r.decode(w, request, &e.endpoint) {
		return
	}
	workspace := request.PathValue("workspace")
	r.mu.Lock()
	r.endpoints[workspace] = append(r.endpoints[workspace], e)
	r.mu.Unlock()
	r.writeCreated(w)
}

func (r *relay) publish(w http.ResponseWriter, request *http.Request) {
	var event relayEvent
	if !r.decode(w, request, &event) {
		return
	}
	workspace := request.PathValue("workspace")
	event.Workspace, event.Timestamp = json.Number(workspace), time.Now().UTC().Format(time.RFC3339)
	if event.ID == "" {
		event.ID = rand.Text()
	}
	body, err := json.Marshal(event)
	if err != nil {
		http.Error(w, err.Error(), http.StatusUnprocessableEntity)
		return
	}
	r.mu.RLock()
	endpoints := r.endpoints[workspace]
	r.mu.RUnlock()
	for _, e := range endpoints {
		if slices.Contains(e.Events, event.Type) {
			r.queue <- forward{e, event.Type, body}
		}
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusAccepted)
	_, _ = io.WriteString(w, `{"id":`+strconv.Quote(event.ID)+"}")
}

func (r *relay) work(ctx context.Context) {
	for {
		select {
		case f := <-r.queue:
			if err := r.send(f); err != nil {
				log.Print(err)
			}
		case <-ctx.Done():
			return
		}
	}
}

func (r *relay) send(f forward) error {
	request, err := http.NewRequest(http.MethodPost, f.to.URL, bytes.NewReader(f.body))
	if err != nil {
		return err
	}
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)
	mac := hmac.New(sha256.New, f.to.secret)
	mac.Write([]byte(timestamp + "."))
	mac.Write(f.body)
	signature := "v1=" + hex.EncodeToString(mac.Sum(nil))
	request.Header = http.Header{
		"Content-Type":        {"application/json"},
		"User-Agent":          {"Elido-Webhooks/1.0"},
		"X-Webhook-Timestamp": {timestamp},
		"X-Elido-Signature":   {signature},
		"X-Webhook-Signature": {signature},
		"X-Webhook-Event":     {f.eventType},
		"X-Webhook-Delivery":  {strconv.FormatInt(r.lastID.Add(1), 10)},
	}
	response, err := r.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return err
}

func randomHex(bytes int) string {
	b := make([]byte, bytes)
	rand.Read(b)
	return hex.EncodeToString(b)
}
