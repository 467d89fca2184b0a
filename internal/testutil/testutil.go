// Package testutil runs real servers and receivers on loopback for tests.
package testutil

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hooklog/hooklog/internal/eventlog/logtest"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

// Every test server has these, unless an Option changes them.
const (
	AdminToken = "test-admin-token-0123456789abcdef"
	SecretKey  = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f"
)

// Timeout bounds a wait that should end at once, with a margin for a loaded machine.
const Timeout = assert.Timeout

// Option changes a server's settings.
type Option func(*node.Config)

// WithKafka returns an Option that puts servers on one fresh set of topics. Servers
// that share it form a cluster.
func WithKafka(t testing.TB) Option {
	brokers := logtest.Brokers(t)
	prefix := logtest.Prefix(t, brokers)
	return func(c *node.Config) { c.Brokers, c.TopicPrefix = brokers, prefix }
}

// OnBothLogs runs a test on the embedded log and on Kafka.
func OnBothLogs(t *testing.T, test func(t *testing.T, log Option)) {
	t.Run("embedded", func(t *testing.T) { test(t, func(*node.Config) {}) })
	t.Run("kafka", func(t *testing.T) { test(t, WithKafka(t)) })
}

// Server is a node in this process. Its Client holds the admin token.
type Server struct {
	*Client
	Node *node.Node
	// Config can be changed between Stop and Start.
	Config node.Config

	stop func()
	mu   sync.Mutex
	logs strings.Builder
}

// StartServer returns a ready server with two partitions that may send to loopback.
// It is stopped when the test ends.
func StartServer(t testing.TB, options ...Option) *Server {
	t.Helper()
	s := &Server{Client: &Client{T: t}, Config: newConfig(), stop: func() {}}
	c := &s.Config
	c.Listen, c.Data, c.Partitions, c.AllowNetwork = "127.0.0.1:0", t.TempDir(), 2, []string{"127.0.0.0/8"}
	c.AdminToken, c.SecretKey, c.Version = AdminToken, SecretKey, "test"
	c.Logger = slog.New(slog.NewTextHandler(s, nil))
	for _, option := range options {
		option(c)
	}
	t.Cleanup(func() {
		if s.Stop(); t.Failed() {
			t.Logf("the log of the server at %s:\n%s", s.URL, s.Logs())
		}
	})
	s.Start()
	return s
}

// Start starts a stopped server again, on a new port.
func (s *Server) Start() {
	s.T.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	n, listener, err := node.Listen(ctx, s.Config)
	if err != nil {
		cancel()
		s.T.Fatal(err)
	}
	served := make(chan error, 1)
	go func() { served <- n.Serve(ctx, listener) }()
	s.Node, s.URL, s.Token = n, "http://"+listener.Addr().String(), n.AdminToken
	s.stop = sync.OnceFunc(func() {
		httpClient.CloseIdleConnections()
		cancel()
		if err := errors.Join(<-served, n.Close()); err != nil {
			s.T.Error(err)
		}
	})
	select {
	case <-n.Ready():
	case <-time.After(Timeout):
		s.T.Fatal("the server did not become ready")
	}
}

// Stop shuts the server down gracefully.
func (s *Server) Stop() { s.stop() }

// Write takes the server's log lines.
func (s *Server) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.logs.Write(line)
}

// Logs returns all that the server has logged.
func (s *Server) Logs() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.logs.String()
}

// WaitUntil is assert.WaitUntil, for tests that import only this package.
var WaitUntil = assert.WaitUntil
