package destination

import (
	"context"
	"errors"
	"net"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/hooklog/hooklog/domain"
)

const (
	kafkaScheme     = "kafka://"
	kafkaMaxBrokers = 10
	// kafkaIdleTimeout is how long an unused client keeps its connections and goroutines.
	kafkaIdleTimeout = 30 * time.Second
	// kafkaMaxResponseBytes bounds what a tenant's broker can make the client allocate.
	kafkaMaxResponseBytes = 4 << 20
	// kafkaRetryCount covers a change of leader. The endpoint's schedule covers longer outages.
	kafkaRetryCount = 2
)

var (
	kafkaBrokersField   = Field{Key: "brokers", Label: "Brokers", Required: true, isList: true, Help: "up to 10 bootstrap brokers as host:port, joined by commas"}
	kafkaTopicField     = Field{Key: "topic", Label: "Topic", Required: true, maxBytes: 249, Help: "the name of an existing topic"}
	kafkaTLSField       = Field{Key: "tls", Label: "TLS", Help: "false for plain TCP in an allowed network, or nothing for true"}
	kafkaMechanismField = Field{Key: "sasl_mechanism", Label: "SASL mechanism", Help: "PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512, or nothing for PLAIN"}

	kafkaTopicName = regexp.MustCompile(`^[\w.-]+$`)
)

func init() {
	Register(Kind{Name: "kafka", Title: "Apache Kafka", Firehose: true, NotHTTP: true, Fields: []Field{
		kafkaBrokersField, kafkaTopicField, kafkaTLSField, kafkaMechanismField,
		{Key: "username", Label: "User name", Help: "the SASL user, or nothing without SASL"},
		{Key: "password", Label: "Password", Secret: true, Help: "that user's password"},
	}}, parseKafka)
}

type kafkaConfig struct {
	Brokers   string `json:"brokers"`
	Topic     string `json:"topic"`
	TLS       string `json:"tls"`
	Mechanism string `json:"sasl_mechanism"`
	Username  string `json:"username"`
	Password  string `json:"password"`
}

type kafkaTarget struct {
	base
	brokers []string
	topic   string
	usesTLS bool
	// mechanisms is empty without SASL.
	mechanisms []sasl.Mechanism
}

func parseKafka(d Description, c kafkaConfig) (Target, error) {
	// The url that readers see is derived from the config, and comes back in an import.
	if d.URL != "" && !strings.HasPrefix(d.URL, kafkaScheme) {
		return nil, domain.InvalidField(URLField, "a kafka endpoint has none; leave it out and set config.brokers")
	}
	if !kafkaTopicName.MatchString(c.Topic) {
		return nil, kafkaTopicField.newError("is not a topic's name")
	}
	usesTLS, err := kafkaTLSField.parseChoice(c.TLS, "true", "false")
	if err != nil {
		return nil, err
	}
	t := &kafkaTarget{base: base{Description: d}, topic: c.Topic, usesTLS: usesTLS == "true"}
	var policyURLs []string
	for broker := range strings.FieldsFuncSeq(c.Brokers, func(r rune) bool { return r == ',' || r == ' ' }) {
		address, policyURL, err := parseAddress(broker, "9092", t.usesTLS)
		if err != nil || strings.ContainsAny(broker, "/?#") {
			return nil, kafkaBrokersField.newError("has an entry that is not host:port")
		}
		t.brokers, policyURLs = append(t.brokers, address), append(policyURLs, policyURL)
	}
	if len(t.brokers) == 0 || len(t.brokers) > kafkaMaxBrokers {
		return nil, kafkaBrokersField.newError("has " + strconv.Itoa(len(t.brokers)) + " entries")
	}
	t.URL, t.OtherURLs, t.URLField = policyURLs[0], policyURLs[1:], kafkaBrokersField.path()
	t.MaskedURL = kafkaScheme + t.brokers[0] + "/" + t.topic
	t.limits = BatchLimits{Events: 2048, Bytes: 2 << 20}
	t.mechanisms, err = c.parseMechanisms()
	return t, err
}

func (c kafkaConfig) parseMechanisms() ([]sasl.Mechanism, error) {
	name, err := kafkaMechanismField.parseChoice(c.Mechanism, "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
	credentials := scram.Auth{User: c.Username, Pass: c.Password}
	switch {
	case err != nil || c.Mechanism+c.Username+c.Password == "":
		return nil, err
	case c.Username == "":
		return nil, domain.InvalidField("config.username", "is required for SASL")
	case c.Password == "":
		return nil, domain.InvalidField("config.password", "is required for SASL")
	case name == "SCRAM-SHA-256":
		return []sasl.Mechanism{credentials.AsSha256Mechanism()}, nil
	case name == "SCRAM-SHA-512":
		return []sasl.Mechanism{credentials.AsSha512Mechanism()}, nil
	}
	return []sasl.Mechanism{plain.Auth{User: c.Username, Pass: c.Password}.AsMechanism()}, nil
}

func (t *kafkaTarget) Render(item DeliveryItem) []byte { return t.appendEvent(nil, item.Event) }

func (t *kafkaTarget) Open(o Options) (Destination, error) {
	return &kafkaDestination{kafkaTarget: t, options: o}, nil
}

type kafkaDestination struct {
	*kafkaTarget
	options  Options
	isolator isolator

	mu sync.Mutex
	// producer is nil before the first Deliver, after a failure and when idle.
	producer  *kafkaProducer
	idleTimer *time.Timer
}

// kafkaProducer is a client with the last error of its dialer, which the client does not report.
type kafkaProducer struct {
	*kgo.Client
	dialError atomic.Pointer[error]
}

// getProducer returns the shared producer, and postpones closing it.
func (d *kafkaDestination) getProducer() (*kafkaProducer, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.producer != nil && d.idleTimer.Reset(d.options.Timeout+kafkaIdleTimeout) {
		return d.producer, nil
	}
	p := new(kafkaProducer)
	// Every connection goes through this dialer, also to brokers that the cluster advertises.
	dial := func(ctx context.Context, _, address string) (net.Conn, error) {
		connection, err := d.options.dial(ctx, address, d.usesTLS)
		if err != nil && ctx.Err() == nil {
			p.dialError.Store(&err)
		}
		return connection, err
	}
	var err error
	p.Client, err = kgo.NewClient(
		kgo.SeedBrokers(d.brokers...), kgo.Dialer(dial), kgo.SASL(d.mechanisms...), kgo.DefaultProduceTopic(d.topic),
		kgo.ClientID(d.product.name), kgo.DisableClientMetrics(), kgo.MetadataMinAge(100*time.Millisecond),
		kgo.RecordRetries(kafkaRetryCount), kgo.UnknownTopicRetries(kafkaRetryCount), kgo.AllowIdempotentProduceCancellation(),
		kgo.BrokerMaxReadBytes(kafkaMaxResponseBytes), kgo.FetchMaxBytes(kafkaMaxResponseBytes),
	)
	if err != nil {
		return nil, err
	}
	d.producer, d.idleTimer = p, time.AfterFunc(d.options.Timeout+kafkaIdleTimeout, func() { d.discardProducer(p) })
	return p, nil
}

// discardProducer closes p, which fails the records that it still holds.
func (d *kafkaDestination) discardProducer(p *kafkaProducer) {
	d.mu.Lock()
	if d.producer == p {
		d.producer = nil
		d.idleTimer.Stop()
	}
	d.mu.Unlock()
	p.Close()
}

func (d *kafkaDestination) Deliver(ctx context.Context, items []DeliveryItem) []Outcome {
	ctx, cancel := context.WithTimeout(ctx, d.options.Timeout)
	defer cancel()
	return d.isolator.deliver(ctx, items, d.produce)
}

func (d *kafkaDestination) produce(ctx context.Context, items []DeliveryItem) []Outcome {
	p, err := d.getProducer()
	if err != nil {
		return Outcome{Class: Unavailable, Error: "the Kafka client does not accept these settings; check config.brokers"}.repeat(len(items))
	}
	buffer := newBatchBuffer(items, 20)
	records := make([]*kgo.Record, len(items))
	indexes := make(map[*kgo.Record]int, len(items))
	for i := range items {
		keyStart := len(buffer)
		buffer = strconv.AppendInt(buffer, int64(items[i].Event.Workspace), 10)
		valueStart := len(buffer)
		buffer = d.appendEvent(buffer, items[i].Event)
		records[i] = &kgo.Record{Key: buffer[keyStart:valueStart], Value: buffer[valueStart:]}
		indexes[records[i]] = i
	}
	// The client does not cancel a request in flight, so only closing it enforces the timeout.
	defer context.AfterFunc(ctx, func() { d.discardProducer(p) })()
	outcomes := make([]Outcome, len(items))
	isUnavailable := false
	for _, result := range p.ProduceSync(ctx, records...) {
		o := p.classifyError(result.Err)
		outcomes[indexes[result.Record]], isUnavailable = o, isUnavailable || o.Class == Unavailable || o.Class == LocalError
	}
	// A new client starts again from the bootstrap brokers, with no state of a failed topic.
	if isUnavailable {
		d.discardProducer(p)
	}
	return outcomes
}

func (p *kafkaProducer) classifyError(err error) Outcome {
	if err == nil {
		return Outcome{Class: Delivered, Status: statusOK}
	}
	// A kerr.Error's Message is one of the protocol's fixed names.
	if response, ok := errors.AsType[*kerr.Error](err); ok {
		reason := "the broker responded " + response.Message
		switch response {
		case kerr.MessageTooLarge, kerr.RecordListTooLarge:
			return Outcome{Class: Rejected, Split: true, Status: statusTooLarge, Error: reason + ": raise the topic's max.message.bytes"}
		case kerr.InvalidRecord:
			return Outcome{Class: Rejected, Split: true, Status: statusInvalid, Error: reason}
		case kerr.UnknownTopicOrPartition, kerr.UnknownTopicID:
			reason += ": create the topic, or check config.topic"
		case kerr.TopicAuthorizationFailed, kerr.ClusterAuthorizationFailed:
			reason += ": the user may not write to the topic"
		case kerr.SaslAuthenticationFailed, kerr.UnsupportedSaslMechanism, kerr.IllegalSaslState:
			reason += ": check config.sasl_mechanism, config.username and config.password"
		}
		return Outcome{Class: Unavailable, Error: reason}
	}
	if dialError := p.dialError.Load(); dialError != nil {
		return classifyNetworkError(*dialError)
	}
	return Outcome{Class: Unavailable, Error: "no acknowledgement from the brokers; check config.tls, the SASL settings and the port"}
}

func (d *kafkaDestination) Close() error {
	d.mu.Lock()
	p := d.producer
	d.mu.Unlock()
	if p != nil {
		d.discardProducer(p)
	}
	return nil
}
