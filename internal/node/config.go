package node

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/alecthomas/kong"
	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hooklog/hooklog/consumers/alertmail"
	"github.com/hooklog/hooklog/consumers/destination"
	"github.com/hooklog/hooklog/consumers/httpclient"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/cluster"
	"github.com/hooklog/hooklog/internal/dashboard"
	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/service"
	"github.com/hooklog/hooklog/internal/tlscert"
)

// Storage says where the log and the projections are. Its tags, like Config's, make it flags.
type Storage struct {
	Data       string `env:"HOOKLOG_DATA" default:"./hooklog-data" placeholder:"DIR" help:"Folder for the projections, and the embedded log and its keys (default: ${default})."`
	Partitions int    `env:"HOOKLOG_PARTITIONS" placeholder:"N" help:"Fixed when the log is made; the most nodes that can share the work (default: 8)."`
	Kafka

	// FS is the file system of the log and the projections, or nil for the disk.
	FS vfs.FS `kong:"-"`
	// TunePebble, if set, adjusts the options of both Pebble stores.
	TunePebble func(*pebble.Options) `kong:"-"`
	Logger     *slog.Logger          `kong:"-"`
}

// Kafka says how to reach the brokers.
type Kafka struct {
	Brokers     []string `env:"HOOKLOG_BROKERS" group:"Kafka" placeholder:"HOST:PORT" help:"Kafka seed brokers; without them the log is embedded."`
	TopicPrefix string   `env:"HOOKLOG_TOPIC_PREFIX" group:"Kafka" default:"hooklog" help:"Topics are PREFIX.NAME."`

	KafkaTLS          bool   `env:"HOOKLOG_KAFKA_TLS" group:"Kafka" name:"kafka-tls" help:"Use TLS, as any of the next three implies."`
	KafkaCA           string `env:"HOOKLOG_KAFKA_CA" group:"Kafka" name:"kafka-ca" placeholder:"FILE" help:"The brokers' certificate authority, as PEM."`
	KafkaCert         string `env:"HOOKLOG_KAFKA_CERT" group:"Kafka" placeholder:"FILE" help:"A client certificate, as PEM."`
	KafkaKey          string `env:"HOOKLOG_KAFKA_KEY" group:"Kafka" placeholder:"FILE" help:"Its key, as PEM."`
	KafkaSASL         string `env:"HOOKLOG_KAFKA_SASL" group:"Kafka" name:"kafka-sasl" placeholder:"MECHANISM" help:"PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM."`
	KafkaSASLUser     string `env:"HOOKLOG_KAFKA_SASL_USER" group:"Kafka" name:"kafka-sasl-user" placeholder:"NAME" help:"The SASL user, or the OAuth client id."`
	KafkaSASLPassword string `env:"HOOKLOG_KAFKA_SASL_PASSWORD" group:"Kafka" name:"kafka-sasl-password" placeholder:"PASSWORD" help:"Its password or client secret; prefer the variable."`

	KafkaOAuthTokenURL  string            `env:"HOOKLOG_KAFKA_OAUTH_TOKEN_URL" group:"Kafka" name:"kafka-oauth-token-url" placeholder:"URL" help:"Where OAUTHBEARER gets tokens, by the client credentials grant."`
	KafkaOAuthScope     []string          `env:"HOOKLOG_KAFKA_OAUTH_SCOPE" group:"Kafka" name:"kafka-oauth-scope" placeholder:"SCOPE" help:"A scope to ask for; repeatable."`
	KafkaOAuthExtension map[string]string `env:"HOOKLOG_KAFKA_OAUTH_EXTENSION" group:"Kafka" name:"kafka-oauth-extension" mapsep:"," placeholder:"KEY=VALUE" help:"A SASL extension to send with the token; repeatable."`
}

// Config is a node's settings.
type Config struct {
	Listen    string         `env:"HOOKLOG_LISTEN" default:"127.0.0.1:8080" help:"Address of the API and the dashboard."`
	Advertise string         `env:"HOOKLOG_ADVERTISE" placeholder:"URL" help:"Where other nodes reach this one (default: from --listen)."`
	PublicURL string         `env:"HOOKLOG_PUBLIC_URL" placeholder:"URL" help:"Where browsers reach the dashboard, for portal links (default: --advertise)."`
	TLS       tlscert.Config `embed:""`
	Storage
	Replicas       int           `env:"HOOKLOG_REPLICAS" group:"Kafka" default:"2" placeholder:"N" help:"How many nodes store each partition: its owner and its standbys (default: ${default})."`
	Retention      time.Duration `env:"HOOKLOG_RETENTION" default:"720h" help:"How long events, the delivery log and seen ids are kept."`
	EmptyCatalogue bool          `env:"HOOKLOG_EMPTY_CATALOGUE" help:"Leave the built-in event types out of the catalogue."`
	ClickWindow    time.Duration `env:"HOOKLOG_CLICK_WINDOW" default:"1m" help:"The span that link.clicked.aggregated sums over."`

	AllowNetwork  []string      `env:"HOOKLOG_ALLOW_NETWORK" group:"Sending" placeholder:"CIDR" help:"Non-public addresses that endpoints may use; repeatable."`
	RetrySchedule []int         `env:"HOOKLOG_RETRY_SCHEDULE" group:"Sending" default:"300,900" help:"Seconds between attempts, for endpoints that set none."`
	MaxTimeout    time.Duration `env:"HOOKLOG_MAX_TIMEOUT" group:"Sending" default:"30s" help:"The cap on an endpoint's timeout_seconds."`
	MaxSockets    int           `env:"HOOKLOG_MAX_SOCKETS" group:"Sending" default:"8192" help:"Requests in flight, shared fairly between workspaces."`
	Proxy         string        `env:"HOOKLOG_PROXY" group:"Sending" placeholder:"URL" help:"An egress proxy; the address policy still applies."`
	Brand         string        `env:"HOOKLOG_BRAND" group:"Sending" placeholder:"NAME" help:"Your name in place of Elido in headers and the user agent."`
	Schemes       string        `env:"HOOKLOG_SCHEMES" group:"Sending" placeholder:"FILE" help:"Signing schemes of your own, as JSON."`
	Hold          bool          `env:"HOOKLOG_HOLD" group:"Sending" help:"Start with all sending held, until hooklog release."`

	service.Offerings `group:"Tenants"`
	Mail              alertmail.Config `embed:"" group:"Tenants"`

	Dashboard dashboard.Config `embed:"" group:"Dashboard"`

	OTLPEndpoint string  `env:"HOOKLOG_OTLP_ENDPOINT" group:"Traces" name:"otlp-endpoint" placeholder:"URL" help:"An OTLP/HTTP collector, such as http://localhost:4318; without it or OTEL_EXPORTER_OTLP_ENDPOINT there are no traces."`
	TraceRatio   float64 `env:"HOOKLOG_TRACE_RATIO" group:"Traces" default:"1" help:"The share of events to trace, from 0 to 1."`

	AdminTokenFile string `env:"HOOKLOG_ADMIN_TOKEN_FILE" group:"Secrets" placeholder:"FILE" help:"Holds the admin token, in place of HOOKLOG_ADMIN_TOKEN."`
	SecretKeyFile  string `env:"HOOKLOG_SECRET_KEY_FILE" group:"Secrets" placeholder:"FILE" help:"Holds the secret key, and on further lines older ones; read again on SIGHUP."`

	AdminToken    string   `env:"HOOKLOG_ADMIN_TOKEN" hidden:""`
	SecretKey     string   `env:"HOOKLOG_SECRET_KEY" hidden:""`
	OldSecretKeys []string `env:"HOOKLOG_OLD_SECRET_KEYS" hidden:""`

	// OnContention becomes that of the node's firehose.Router.
	OnContention func() `kong:"-"`

	Version string `kong:"-"`
	Seams   Seams  `kong:"-"`
}

// Seams are where tests put their own network and faults.
type Seams struct {
	// Sender is what the sender's configuration starts from.
	Sender httpclient.Config
	// Dial takes the sender's place for deliveries.
	Dial    func(url string, material httpclient.TLS) (destination.Poster, error)
	WrapLog func(eventlog.Log) eventlog.Log
	// WrapCluster wraps the cluster that the services use.
	WrapCluster func(cluster.Cluster) cluster.Cluster
	// MemoryLimit replaces the process's own, in bytes.
	MemoryLimit int64
}

func (c *Config) check() error {
	switch {
	case c.Partitions < 0 || c.Partitions > domain.MaxPartitions:
		return fmt.Errorf("--partitions must be from 1 to %d", domain.MaxPartitions)
	case c.Replicas < 1:
		return errors.New("--replicas must be at least 1; 2 gives each partition one standby")
	case c.Data == "":
		return errors.New("--data is empty; name a directory")
	case c.Retention < time.Second:
		return errors.New("--retention must be at least 1s; 720h is 30 days")
	case c.ClickWindow < time.Second || c.ClickWindow > 24*time.Hour || c.ClickWindow%time.Second != 0:
		return errors.New("--click-window must be whole seconds, from 1s to 24h")
	case c.MaxTimeout < httpclient.DefaultTimeout || c.MaxTimeout > 5*time.Minute:
		return errors.New("--max-timeout must be from 10s to 5m")
	case !(c.TraceRatio >= 0 && c.TraceRatio <= 1):
		return errors.New("--trace-ratio must be from 0 to 1; 0.01 traces one event in a hundred")
	case c.MaxSockets < 16:
		return errors.New("--max-sockets must be at least 16")
	}
	if domainErr, ok := errors.AsType[*domain.Error](domain.CheckSchedule(c.RetrySchedule)); ok {
		return errors.New("--retry-schedule: " + domainErr.Detail)
	}
	return nil
}

// parseURL returns nil for "". Its error does not quote the text, which may hold a password.
func parseURL(flag, text string) (*url.URL, error) {
	if text = strings.TrimRight(strings.TrimSpace(text), "/"); text == "" {
		return nil, nil
	}
	u, err := url.Parse(text)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" {
		return nil, fmt.Errorf("--%s must be a URL that starts with http:// or https://", flag)
	}
	return u, nil
}

func parseNetworks(texts []string) (networks []netip.Prefix, err error) {
	for _, text := range trimmed(texts) {
		network, err := netip.ParsePrefix(text)
		if addr, addrErr := netip.ParseAddr(text); addrErr == nil {
			network, err = addr.Prefix(addr.BitLen())
		}
		if err != nil {
			return nil, fmt.Errorf("--allow-network: %q is not an address or a CIDR such as 127.0.0.0/8", text)
		}
		networks = append(networks, network.Masked())
	}
	return networks, nil
}

// trimmed drops the spaces and empty items that pasted lists have.
func trimmed(texts []string) (kept []string) {
	for _, text := range texts {
		if text = strings.TrimSpace(text); text != "" {
			kept = append(kept, text)
		}
	}
	return kept
}

// Defaults returns the settings that the flags default to, without reading the environment.
func Defaults() Config {
	var c Config
	parser := kong.Must(&c, kong.PostBuild(func(k *kong.Kong) error {
		for _, flag := range k.Model.Flags {
			flag.Envs, flag.Tag.Envs = nil, nil
		}
		return nil
	}))
	if _, err := parser.Parse(nil); err != nil {
		panic(err) // the tags are wrong
	}
	c.Logger = slog.Default()
	return c
}
