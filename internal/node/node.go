// Package node wires the parts of one Hooklog process together and runs them.
package node

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hooklog/hooklog/consumers/alertmail"
	"github.com/hooklog/hooklog/consumers/attempt"
	"github.com/hooklog/hooklog/consumers/destination"
	"github.com/hooklog/hooklog/consumers/endpoint"
	"github.com/hooklog/hooklog/consumers/firehose"
	"github.com/hooklog/hooklog/consumers/httpclient"
	"github.com/hooklog/hooklog/consumers/partition"
	"github.com/hooklog/hooklog/consumers/projector"
	"github.com/hooklog/hooklog/consumers/replay"
	"github.com/hooklog/hooklog/consumers/task"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/signing"
	"github.com/hooklog/hooklog/internal/cluster"
	"github.com/hooklog/hooklog/internal/dashboard"
	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/eventlog/embedded"
	"github.com/hooklog/hooklog/internal/eventlog/kafka"
	"github.com/hooklog/hooklog/internal/metrics"
	"github.com/hooklog/hooklog/internal/quiet"
	"github.com/hooklog/hooklog/internal/service"
	"github.com/hooklog/hooklog/internal/tlscert"
	"github.com/hooklog/hooklog/internal/traces"
	"github.com/hooklog/hooklog/producers/commands"
	"github.com/hooklog/hooklog/producers/publish"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/projections/metadata"
	"github.com/hooklog/hooklog/schemas/record"
)

const (
	// openTimeout bounds reaching the log and reading its settings.
	openTimeout = 2 * time.Minute
)

// Node is one Hooklog process.
type Node struct {
	Services *service.Services
	Env      *txn.Env
	Log      eventlog.Log
	// ID identifies this run of the process.
	ID string
	// AdminToken is the one in force, given or generated.
	AdminToken string

	config       Config
	advertiseURL string
	basePath     string
	certificates *tlscert.Store
	member       cluster.Member
	follower     *projector.MetadataFollower
	store        *projections.Store
	router       *firehose.Router
	consumers    endpoint.Config
	services     service.Config
	dashboard    *dashboard.Dashboard
	metrics      *metrics.Metrics
	// mailer is nil without --smtp-url.
	mailer *alertmail.Mailer
	// tracer is nil unless traces are on.
	tracer *traces.Tracer
	// newMember makes the kind of cluster that the log needs.
	newMember func(partition.Config) cluster.Member
	// ready closes once the node can take requests.
	ready chan struct{}
	// closers undo Open, last first.
	closers []func() error
}

// Open locks the data directory and opens the log and the projections. Nothing is
// sent before Run. A port in c.Listen must not be 0.
func Open(ctx context.Context, c Config) (_ *Node, err error) {
	if err := cmp.Or(c.check(), c.checkSecrets()); err != nil {
		return nil, err
	}
	c.Logger = quiet.Logger(c.Logger)
	n := &Node{
		Env: &txn.Env{Metadata: metadata.New(!c.EmptyCatalogue)}, ID: strings.ToLower(rand.Text()[:8]),
		config: c, router: &firehose.Router{ClickWindow: c.ClickWindow, OnContention: c.OnContention}, ready: make(chan struct{}),
	}
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	for _, step := range []func(context.Context) error{n.setAddresses, n.openSending, n.openLog, n.followMetadata, n.loadSecrets, n.openPartitions, n.openServices, n.openObservers} {
		if err := step(ctx); err != nil {
			return nil, errors.Join(err, n.Close())
		}
	}
	return n, nil
}

// Close releases what Open took. Run must have returned.
func (n *Node) Close() (err error) {
	for _, release := range slices.Backward(n.closers) {
		err = errors.Join(err, release())
	}
	n.closers = nil
	return err
}

func (n *Node) setAddresses(context.Context) (err error) {
	if n.certificates, err = tlscert.Load(n.config.TLS); err != nil {
		return err
	}
	advertise, err := parseURL("advertise", n.config.Advertise)
	public, publicErr := parseURL("public-url", n.config.PublicURL)
	if err := cmp.Or(err, publicErr, checkPublicURL(public)); err != nil {
		return err
	} else if public != nil {
		n.basePath = public.Path
	}
	if advertise == nil {
		advertise = &url.URL{Scheme: "http", Host: n.config.Listen}
		if n.config.TLS.Enabled() {
			advertise.Scheme = "https"
		}
		if host := advertise.Hostname(); host == "" || host == "0.0.0.0" || host == "::" {
			host, err = os.Hostname()
			advertise.Host = host + ":" + advertise.Port()
		}
	}
	n.advertiseURL, n.services.PublicURL = advertise.String(), cmp.Or(public, advertise).String()
	return err
}

func (n *Node) openSending(context.Context) (err error) {
	c, env := &n.config, n.Env
	if env.Schemes, err = c.schemes(); err != nil {
		return err
	}
	settings := c.Seams.Sender
	settings.Reserved = n.listReservedAddresses
	if settings.Allow, err = parseNetworks(c.AllowNetwork); err != nil {
		return err
	}
	if settings.Proxy, err = parseURL("proxy", c.Proxy); err != nil {
		return err
	}
	var limits endpoint.Limits
	if limits, settings.MaxIdle = getSendingLimits(c.MaxSockets, getFileLimit(), cmp.Or(c.Seams.MemoryLimit, getMemoryLimit())); limits.Sockets < c.MaxSockets {
		c.Logger.Info("the process's open-file or memory limit lowers --max-sockets", "max_sockets", limits.Sockets)
	}
	out := outside{httpclient.New(settings)}
	n.closers = append(n.closers, func() error { out.sender.Close(); return nil })
	if err := c.CheckNames(env.Schemes.Names(), append(destination.Names(), domain.KindEvent, domain.KindSIEM)); err != nil {
		return err
	}
	if n.mailer, err = alertmail.New(c.Mail); err != nil {
		return err
	}
	n.services.Offerings = c.Offerings
	n.services.Editor = &commands.Editor{Env: env, Outside: out, MaxTimeout: c.MaxTimeout, CanSendMail: n.mailer != nil}
	executors := &attempt.Factory{Evaluator: &n.router.Evaluator, Schemes: env.Schemes, Network: destination.NewNetwork(out.sender), Schedule: c.RetrySchedule}
	n.services.Formats = executors
	n.consumers = endpoint.Config{Metadata: env.Metadata, Executors: executors, Budget: endpoint.NewBudget(limits)}
	if c.Seams.Dial != nil {
		executors.Network.NewPoster = c.Seams.Dial
	}
	return nil
}

func (c *Config) schemes() (*signing.Set, error) {
	var custom []signing.Custom
	if c.Schemes != "" {
		file, err := os.ReadFile(c.Schemes)
		if err == nil {
			custom, err = signing.ParseCustom(file)
		}
		if err != nil {
			return nil, fmt.Errorf("--schemes: %w", err)
		}
	}
	return signing.NewSet(strings.TrimSpace(c.Brand), custom)
}

// listReservedAddresses returns the addresses that no endpoint may use.
func (n *Node) listReservedAddresses() []string {
	return append(n.member.InternalAddresses(), n.config.Listen, n.advertiseURL)
}

func (n *Node) openLog(ctx context.Context) error {
	c := &n.config
	lock, err := c.Lock()
	if err != nil {
		return err
	}
	n.closers = append(n.closers, lock.Close)
	if n.Log, err = c.OpenLog(ctx); err != nil {
		return err
	}
	n.closers = append(n.closers, n.Log.Close)
	switch log := n.Log.(type) {
	case *embedded.Log:
		n.newMember = func(config partition.Config) cluster.Member { return cluster.NewEmbedded(config, log.Full) }
	case *kafka.Log:
		n.newMember = func(config partition.Config) cluster.Member {
			return cluster.NewKafka(config, c.Replicas, log.BrokerAddrs, n.certificates.ClientConfig)
		}
	}
	if c.Seams.WrapLog != nil {
		n.Log = c.Seams.WrapLog(n.Log)
	}
	n.Env.Partitions = n.Log.Partitions()
	return nil
}

// followMetadata starts the follower of the control topic, and waits until it has caught up.
func (n *Node) followMetadata(ctx context.Context) error {
	n.follower = projector.NewMetadataFollower(n.Log, n.Env.Metadata)
	followCtx, stop := context.WithCancel(context.Background())
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var running sync.WaitGroup
	running.Go(func() {
		task.Task{Name: "reading the metadata", Run: func(ctx context.Context) error {
			err := n.follower.Follow(ctx)
			if errors.Is(err, record.ErrFormat) || errors.Is(err, record.ErrCorrupt) {
				fail(err)
			}
			return err
		}}.Supervise(followCtx, n.config.Logger)
	})
	n.closers = append(n.closers, func() error { stop(); running.Wait(); return nil })
	return n.follower.Sync(ctx)
}

func (n *Node) openServices(context.Context) (err error) {
	s := &n.services
	s.Env, s.Log, s.Store, s.Cluster, s.Version = n.Env, n.Log, n.store, n.member, n.config.Version
	if wrap := n.config.Seams.WrapCluster; wrap != nil {
		s.Cluster = wrap(s.Cluster)
	}
	s.Publisher = publish.New(n.Env, n.Log, n.store, s.Cluster.Holds, publish.DefaultLimits)
	s.Replays = &replay.Manager{Metadata: n.Env.Metadata, Bus: n.member, Evaluator: &n.router.Evaluator}
	n.Services = service.New(*s)
	n.dashboard, err = dashboard.New(n.config.Dashboard, n.Services, n.Env.Keyring, n.config.Logger)
	return err
}
