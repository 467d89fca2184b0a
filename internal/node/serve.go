package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/hooklog/hooklog/consumers/task"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/httpapi"
	"github.com/hooklog/hooklog/internal/svixapi"
	"github.com/hooklog/hooklog/schemas/svix"
)

// drainTimeout is how long requests under way get to finish at a shutdown.
const drainTimeout = 10 * time.Second

// filterEvictionInterval is the least time for which an unused filter stays compiled.
const filterEvictionInterval = 15 * time.Minute

// Listen opens a node with the socket that Serve needs. The directory is locked
// first, unless the port has yet to be chosen, so that a second start of the
// same command is told about the directory.
func Listen(ctx context.Context, c Config) (n *Node, l net.Listener, err error) {
	c.Listen = strings.TrimSpace(c.Listen)
	if _, port, err := net.SplitHostPort(c.Listen); err != nil || port == "" || strings.Contains(c.Listen, "/") {
		return nil, nil, fmt.Errorf("--listen: %q is not HOST:PORT; write it like 127.0.0.1:8080, or :8080 for every interface", c.Listen)
	}
	listen := func() (err error) {
		if l, err = net.Listen("tcp", c.Listen); err != nil {
			return fmt.Errorf("%w; choose another address with --listen", err)
		}
		return nil
	}
	if strings.HasSuffix(c.Listen, ":0") {
		if err := listen(); err != nil {
			return nil, nil, err
		}
		c.Listen = l.Addr().String()
	}
	if n, err = Open(ctx, c); err != nil && l != nil {
		return nil, nil, errors.Join(err, l.Close())
	} else if err == nil && l == nil {
		if err := listen(); err != nil {
			return nil, nil, errors.Join(err, n.Close())
		}
	}
	return n, l, err
}

// Serve is Run with the API and the dashboard. It also shuts down on meeting damage
// in the projections, which the next Open rebuilds; projections.IsDamage tells that error.
func (n *Node) Serve(ctx context.Context, l net.Listener) error {
	ctx, fail := context.WithCancel(ctx)
	defer fail()
	defer context.AfterFunc(n.store.Damaged(), fail)()
	defer n.startFollowing()()
	owning, stopOwning := context.WithCancel(context.Background())
	server := &http.Server{
		Handler: serveBelow(n.basePath, n.newHandler(ctx)), TLSConfig: n.certificates.ServerConfig(),
		ErrorLog: log.New(serverErrorWriter{n.config.Logger}, "", 0), MaxHeaderBytes: 64 << 10,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, WriteTimeout: httpapi.WriteTimeout, IdleTimeout: 2 * time.Minute,
	}
	owned, served := make(chan error, 1), make(chan error, 1)
	go func() { owned <- n.member.Join(owning); fail() }()
	go func() {
		if n.config.TLS.Enabled() {
			served <- server.ServeTLS(l, "", "")
		} else {
			served <- server.Serve(l)
		}
		fail()
	}()
	<-ctx.Done()

	leave := func() error { stopOwning(); return <-owned }
	drain := func() error {
		ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			_ = server.Close()
		}
		if err := <-served; !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	}
	return errors.Join(n.member.Shutdown(leave, drain), context.Cause(n.store.Damaged()))
}

// serverErrorWriter logs the errors of an http.Server, except for connections
// that close before their TLS handshake: the TCP probes of nodes and load balancers.
type serverErrorWriter struct{ logger *slog.Logger }

func (w serverErrorWriter) Write(line []byte) (int, error) {
	message := strings.TrimSpace(string(line))
	if !strings.HasPrefix(message, "http: TLS handshake error") || !strings.HasSuffix(message, ": EOF") {
		w.logger.Warn(message)
	}
	return len(line), nil
}

func (n *Node) newHandler(running context.Context) http.Handler {
	api := httpapi.New(running, n.Services, n.config.Logger)
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if err := n.checkReadiness(r.Context(), running); err != nil {
			api.WriteError(w, r, err)
			return
		}
		_, _ = io.WriteString(w, "ready\n")
	})
	mux.Handle("GET /metrics", n.serveMetrics(api))
	n.member.RegisterRoutes(mux)
	whenReady := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if err := n.checkStarted(); err != nil {
				api.WriteError(w, r, err)
				return
			}
			next.ServeHTTP(w, r)
		})
	}
	n.dashboard.API = api
	mux.Handle("/", whenReady(n.dashboard))
	v1 := n.instrumentHandler(whenReady(api))
	svixV1 := n.instrumentHandler(whenReady(svixapi.New(n.Services, api)))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch { // spares each publish a second router
		case strings.HasPrefix(r.URL.Path, "/v1/"):
			v1.ServeHTTP(w, r)
		case strings.HasPrefix(r.URL.Path, svix.PathPrefix+"/"):
			svixV1.ServeHTTP(w, r)
		default:
			mux.ServeHTTP(w, r)
		}
	})
}

func (n *Node) checkStarted() error {
	select {
	case <-n.ready:
		return nil
	default:
		return domain.NewError(domain.Unavailable, "this node is still catching up with the log; wait until /readyz answers 200")
	}
}

func (n *Node) checkReadiness(ctx, running context.Context) error {
	if running.Err() != nil {
		return domain.NewError(domain.Unavailable, "this node is shutting down")
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if n.member.RefreshMetadata(ctx) != nil {
		return domain.NewError(domain.Unavailable, "this node cannot reach Kafka")
	}
	return n.checkStarted()
}

// ReloadCertificates reads the TLS files again, for later connections.
func (n *Node) ReloadCertificates() error { return n.certificates.Reload() }

// Ready closes once the node can take requests.
func (n *Node) Ready() <-chan struct{} { return n.ready }

// Run follows the log and owns its share of the partitions until ctx ends. It
// returns once the attempts in flight have been recorded.
func (n *Node) Run(ctx context.Context) error {
	defer n.startFollowing()()
	return n.member.Join(ctx)
}

// startFollowing keeps the projections up to date until stop is called.
func (n *Node) startFollowing() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { n.member.Follow(ctx) })
	running.Go(func() { n.dashboard.Run(ctx) })
	running.Go(func() { n.Services.Publishing.Run(ctx) })
	running.Go(func() {
		for task.Sleep(ctx, filterEvictionInterval) == nil {
			n.router.Evaluator.EvictIdle()
		}
	})
	running.Go(func() {
		if n.member.WaitReady(ctx) == nil {
			close(n.ready)
			task.Task{Name: "purging erased events", Run: n.services.Purger.Run}.Supervise(ctx, n.config.Logger)
		}
	})
	return func() { cancel(); running.Wait() }
}
