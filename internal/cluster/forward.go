package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/hooklog/hooklog/consumers/partition"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/schemas/record"
)

func (m *kafkaMember) Exec(ctx context.Context, call txn.Call) (json.RawMessage, error) {
	return execWithRetry(ctx, call, func(ctx context.Context, call txn.Call) (json.RawMessage, error) {
		if m.Owns(call.Partition) {
			return m.syncAndExec(ctx, call)
		}
		return m.forwardCall(ctx, call)
	})
}

// syncAndExec syncs the metadata first, because commands read what other partitions have written.
func (m *kafkaMember) syncAndExec(ctx context.Context, call txn.Call) (json.RawMessage, error) {
	if err := m.cache.sync(ctx); err != nil {
		return nil, errors.Join(partition.ErrNotOwner, err)
	}
	return m.execLocally(ctx, call)
}

// findRemoteOwner returns a partition's last recorded owner, or nil if that had this node's URL.
func (m *kafkaMember) findRemoteOwner(index int) *record.Owner {
	owner := m.config.Env.Metadata.Owners.Get(domain.Operator, index)
	if owner == nil || owner.URL == m.config.Identity.URL {
		return nil
	}
	return owner
}

func (m *kafkaMember) forwardCall(ctx context.Context, call txn.Call) (json.RawMessage, error) {
	owner := m.findRemoteOwner(call.Partition)
	if owner == nil {
		return nil, partition.ErrNotOwner
	}
	response, err := callPeer(ctx, m.peers, m.config.Env.Keyring, owner.URL, newPeerRequest(call, owner.Node))
	switch {
	case errors.Is(err, errNotSent):
		return nil, fmt.Errorf("%w: call %s: %w", partition.ErrNotOwner, owner.URL, err)
	case err != nil:
		unconfirmed := domain.NewError(domain.Unavailable, "the node in charge did not confirm the change, which may or may not have been made; check, and try again")
		return nil, errors.Join(unconfirmed, fmt.Errorf("call %s: %w", owner.URL, err))
	}
	return response.Output, response.toError(owner.URL)
}

func (m *kafkaMember) RegisterRoutes(mux *http.ServeMux) {
	mux.HandleFunc("POST "+commandPath, m.servePeer)
}

func (m *kafkaMember) servePeer(w http.ResponseWriter, r *http.Request) {
	keyring := m.config.Env.Keyring
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	request, decryptErr := decryptMessage[peerRequest](keyring, body)
	if err != nil || decryptErr != nil || request.Partition < 0 || request.Partition >= len(m.partitions) || !m.nonces.add(request) {
		http.Error(w, "only this cluster's nodes may call this", http.StatusForbidden)
		return
	}
	response := peerResponse{RequestNonce: request.Nonce}
	switch {
	case request.Node != m.config.Identity.Node || !m.Owns(request.Partition):
		err = partition.ErrNotOwner
	case request.Query != nil:
		response.Output, err = m.serveQuery(r.Context(), request.Call, *request.Query)
	default:
		response.Output, err = m.syncAndExec(r.Context(), request.Call)
	}
	response.NotOwner = errors.Is(err, partition.ErrNotOwner) || errors.Is(err, errNotHeld)
	if response.DomainError, _ = errors.AsType[*domain.Error](err); err != nil {
		response.Failure = err.Error()
	}
	if body, err = encryptMessage(keyring, response); err != nil {
		http.Error(w, "the response cannot be encoded", http.StatusInternalServerError)
		return
	}
	_, _ = w.Write(body)
}
