package metadata

import (
	"cmp"
	"encoding/json"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/ingest"
	"github.com/hooklog/hooklog/schemas/catalog"
	"github.com/hooklog/hooklog/schemas/record"
)

var at = time.Date(2026, 9, 22, 9, 42, 11, 250e6, time.UTC)

// sample is a document, and a way to read back what its table holds in its place.
type sample struct {
	change  Change
	applied func() bool
}

func sampleOf[K cmp.Ordered, T any](t *Table[K, T], doc T) sample {
	return sample{t.Put(&doc), func() bool { return reflect.DeepEqual(t.Get(t.keyOf(&doc)), &doc) }}
}

func samples(d *Metadata) []sample {
	later := func(hours time.Duration) time.Time { return at.Add(hours * time.Hour) }
	return []sample{
		sampleOf(d.Workspaces, domain.Workspace{
			ID: 42, Key: "acme", Name: "Acme", Profile: domain.LinkHarbor, Plan: "pro", MaxEndpoints: new(0), ValidateEvents: true, CreatedAt: at, Deleted: true,
		}),
		sampleOf(d.Names, domain.WorkspaceName{Key: "acme", Workspace: 42, ReservedAt: at}),
		sampleOf(d.LastWorkspace, LastWorkspace{ID: 42}),
		sampleOf(d.Endpoints, domain.Endpoint{
			ID: 11, Workspace: 42, Revision: 3, Kind: domain.KindSIEM, Firehose: true, URL: "https://example.com/hook", Config: json.RawMessage(`{"a":1}`),
			HeaderNames: []string{"X-Team"}, Description: "Audit", Events: []string{"link.*"}, Scheme: "standard-ed25519", PublicKey: "whpk_a", RetrySchedule: []int{5, 60},
			Auth: domain.Auth{
				Basic:  &domain.BasicAuth{Username: "user", Password: domain.Mask},
				OAuth2: &domain.OAuth2{TokenURL: "https://example.com/token", ClientID: "client", ClientSecret: domain.Mask, Scope: "write", Audience: "hooks"},
				TLS:    &domain.ClientTLS{Certificate: "certificate", PrivateKey: domain.Mask, CA: "authority"},
			},
			Options: domain.DeliveryOptions{
				Filter: "true", Ordered: true, OrderingKey: "data.id", RateLimit: domain.RateLimit{Count: 10, PerSeconds: 2},
				MaxConcurrency: 4, TimeoutSeconds: 20, DisableAfterSeconds: 600, ResendOnRecovery: true,
			},
			Status: domain.Disabled, DisabledBy: domain.ByPlan, WasPaused: true, EncryptedSecrets: []byte{1, 2}, PreviousExpiresAt: later(1),
			LastTest:  &domain.TestResult{Delivery: 9, At: later(2), Success: true, Status: 204, Duration: time.Millisecond, Error: "none", EncryptedResponse: []byte{3}},
			CreatedAt: at, UpdatedAt: later(3), DeletedAt: later(4),
		}),
		// The default schedule, and no retries.
		sampleOf(d.Endpoints, domain.Endpoint{ID: 12, Kind: domain.KindEvent, Status: domain.Active}),
		sampleOf(d.Endpoints, domain.Endpoint{ID: 13, Kind: domain.KindEvent, Status: domain.Paused, RetrySchedule: []int{}}),
		sampleOf(d.Health, domain.Health{
			Workspace: 42, Endpoint: 11, Partition: 3, FailingSince: at, FirstFailed: later(1), Alerted: true, AlertedAt: later(2), AnnouncedAt: later(3),
			Exhausted: domain.Exhausted{Endpoint: 11, Delivery: "9", EventID: "e-1", EventType: "link.created", Attempts: 3, LastError: "refused", Count: 2},
		}),
		sampleOf(d.Credentials, domain.Credential{
			ID: 7, Kind: domain.WorkspaceKey, Workspace: 42, Name: "CI", Role: domain.Admin, Scopes: []domain.Scope{domain.ScopeRead},
			UserID: "u-1", Hash: []byte{4, 5}, CreatedAt: at, ExpiresAt: later(1), Revoked: true,
		}),
		sampleOf(d.Types, catalog.Type{
			Name: "order.paid", Group: "Orders", Description: "Paid.", Schema: json.RawMessage(`{"type":"object"}`), Example: json.RawMessage(`{}`), Featured: true, Ticked: true,
		}),
		sampleOf(d.ScrubRules, ScrubRules{Rules: []ingest.Rule{{Types: "order.*", Keys: []string{"card"}}}}),
		sampleOf(d.Holds, domain.Hold{All: true, Types: []string{"link.*"}, Since: at}),
		sampleOf(d.Owners, record.Owner{Partition: 3, Node: "n-1", URL: "http://127.0.0.1:8080", Since: at}),
		sampleOf(d.KeyCheck, record.KeyCheck{Encrypted: []byte{6}}),
	}
}

// testdata/v1.txt has a key and a value on each line, as they are in people's
// logs. Add lines to it, but never change one.
func TestStoredDocumentsStayReadable(t *testing.T) {
	text, err := os.ReadFile("testdata/v1.txt")
	if err != nil {
		t.Fatal(err)
	}
	d, keys := New(true), map[string]bool{}
	for line := range strings.Lines(string(text)) {
		key, value, _ := strings.Cut(line, " ")
		apply(t, d, Change{Key: key, Value: []byte(value)})
		keys[key] = true
	}
	for _, s := range samples(d) {
		// Under another key, compaction would keep a document's old versions.
		if !keys[s.change.Key] || !s.applied() {
			t.Errorf("the stored %s no longer reads as what was written", s.change.Key)
		}
	}
}

func TestDocumentsComeBackAsTheyWerePut(t *testing.T) {
	d := New(true)
	for _, s := range samples(d) {
		if apply(t, d, s.change); !s.applied() {
			t.Errorf("%s came back changed from %s", s.change.Key, s.change.Value)
		}
	}
}
