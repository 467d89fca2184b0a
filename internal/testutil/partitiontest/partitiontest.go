// Package partitiontest gives a package's tests a real log and real projections,
// in memory and without a node. Nothing runs in the background.
package partitiontest

import (
	"context"
	"encoding/json"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hooklog/hooklog/consumers/projector"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/signing"
	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/eventlog/embedded"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/projections/metadata"
	"github.com/hooklog/hooklog/schemas/encryption"
	"github.com/hooklog/hooklog/schemas/record"
	"github.com/hooklog/hooklog/schemas/topic"
)

// Storage is a log with its projections. It implements txn.Bus.
type Storage struct {
	Env    *txn.Env
	Log    eventlog.Log
	Store  *projections.Store
	Logger *slog.Logger
	Owners []*Owner

	t *testing.T
}

// New returns empty storage, which is closed when the test ends.
func New(t *testing.T, partitionCount int) *Storage {
	s := &Storage{t: t, Logger: slog.New(slog.DiscardHandler), Env: &txn.Env{
		Metadata: metadata.New(true), Partitions: partitionCount,
		Keyring: assert.Must(encryption.NewKeyring(strings.Repeat("ab", 32))), Schemes: assert.Must(signing.NewSet("", nil)),
	}}
	var topics []eventlog.Topic
	for _, name := range topic.All {
		topics = append(topics, eventlog.Topic{Name: name, Compacted: topic.Compacted(name)})
	}
	s.Log = assert.Must(embedded.Open(embedded.Config{Dir: "/log", FS: vfs.NewMem(), Topics: topics, Partitions: partitionCount, Logger: s.Logger}))
	t.Cleanup(func() { assert.NoError(t, s.Log.Close()) })
	s.Store = s.OpenEmptyStore()
	for index, part := range s.Store.Partitions() {
		s.Owners = append(s.Owners, &Owner{storage: s, index: index, projector: projector.New(s.Log, index, part)})
	}
	return s
}

// OpenEmptyStore returns further projections of the same log, as for a rebuild or a standby.
func (s *Storage) OpenEmptyStore() *projections.Store {
	store := assert.Must(projections.Open(projections.Config{Dir: "/projections", FS: vfs.NewMem(), LogID: s.Log.ID(), Partitions: s.Log.Partitions(), Logger: s.Logger}))
	s.t.Cleanup(func() { assert.NoError(s.t, store.Close()) })
	return store
}

// Exec implements txn.Bus.
func (s *Storage) Exec(ctx context.Context, call txn.Call) (output json.RawMessage, err error) {
	err = s.Owners[call.Partition].Commit(ctx, func(tx *txn.Tx) (err error) {
		output, err = tx.Dispatch(call)
		return err
	})
	return output, err
}

// Commit commits a transaction on a workspace's partition, or fails the test.
func (s *Storage) Commit(workspace domain.WorkspaceID, fill func(*txn.Tx)) {
	s.t.Helper()
	assert.NoError(s.t, s.Owners[s.Env.PartitionOf(workspace)].Commit(s.t.Context(), func(tx *txn.Tx) error { fill(tx); return nil }))
}

// AddWorkspace stores a workspace.
func (s *Storage) AddWorkspace(id domain.WorkspaceID) {
	s.Commit(id, func(tx *txn.Tx) { tx.Put(tx.Metadata.Workspaces.Put(&domain.Workspace{ID: id})) })
}

// AddEndpoint stores an active endpoint that subscribes to every type.
func (s *Storage) AddEndpoint(workspace domain.WorkspaceID, options domain.DeliveryOptions) (stored *domain.Endpoint) {
	s.Commit(workspace, func(tx *txn.Tx) {
		stored = tx.PutEndpoint(domain.Endpoint{
			ID: domain.EndpointID(tx.NextID()), Workspace: workspace, Kind: domain.KindEvent, Status: domain.Active, Events: []string{"*"}, Options: options,
			EncryptedSecrets: assert.Must(encryption.EncryptJSON(tx.Keyring, encryption.Endpoint, domain.EndpointSecrets{})),
		})
	})
	return stored
}

// Read queries a workspace's partition, or fails the test.
func Read[T any](s *Storage, workspace domain.WorkspaceID, read func(*projections.View) (T, error)) T {
	return assert.Must(projections.Read(s.Store.Partition(s.Env.PartitionOf(workspace)), read))
}

// NewEvent returns a link.created event.
func NewEvent(workspace domain.WorkspaceID, id, data string) domain.Event {
	return domain.Event{ID: id, Workspace: workspace, Type: "link.created", Time: time.Now().UTC().Truncate(time.Second), Data: []byte(data)}
}

// Owner implements txn.Committer on the caller's goroutine.
type Owner struct {
	// LastBatch is the last commit.
	LastBatch *record.Batch

	storage   *Storage
	index     int
	mu        sync.Mutex
	projector *projector.Projector
}

// Partition implements txn.Committer.
func (o *Owner) Partition() int { return o.index }

// Commit implements txn.Committer.
func (o *Owner) Commit(ctx context.Context, fill func(*txn.Tx) error) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	tx := txn.Begin(o.storage.Env, o.index, o.storage.Store.Partition(o.index), time.Now())
	if err := fill(tx); err != nil {
		return err
	}
	records, batch, err := tx.Finish()
	if err == nil {
		err = o.storage.Log.Append(ctx, records)
	}
	if err != nil {
		return err
	}
	o.LastBatch = batch
	return o.projector.ApplyCommit(tx.Metadata, records, batch)
}
