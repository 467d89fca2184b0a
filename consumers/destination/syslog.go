package destination

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/hooklog/hooklog/consumers/httpclient"
	"github.com/hooklog/hooklog/schemas/record"
)

const (
	// syslogPriority is facility local0 with severity informational.
	syslogPriority = "<134>"
	// syslogDefaultMaxBytes is the size above which rsyslog truncates a message by default.
	syslogDefaultMaxBytes = 8096
	// syslogMaxMessageID is the length limit of MSGID in RFC 5424.
	syslogMaxMessageID = 32
	// syslogInterval bounds the rate of connections, since each batch has its own.
	syslogInterval = 20 * time.Millisecond
)

var (
	syslogURLField      = Field{Key: URLField, Label: "Server", Required: true, Help: "syslog+tls://host:6514, or syslog://host:514 for plain TCP in an allowed network"}
	syslogFormatField   = Field{Key: formatKey, Label: "Format", Help: "json, ocsf or cef, or nothing for json"}
	syslogHostnameField = Field{Key: "hostname", Label: "Host name", maxBytes: 255, Help: "the messages' host name, in ASCII without spaces, or nothing for hooklog"}
	syslogMaxBytesField = Field{Key: "max_message_bytes", Label: "Maximum message size", Help: "the server's limit, from 480 to 1048576 bytes, or nothing for rsyslog's 8096"}

	// syslogURL's groups: the TLS suffix, and the authority.
	syslogURL      = regexp.MustCompile(`^(?i)syslog(\+tls)?://([^/?#@]+)/?$`)
	syslogHostname = regexp.MustCompile(`^[!-~]*$`)
)

func init() {
	Register(Kind{Name: "syslog", Title: "Syslog", Firehose: true, NotHTTP: true, Fields: []Field{
		syslogURLField, syslogFormatField, syslogHostnameField, syslogMaxBytesField,
	}}, parseSyslog)
}

type syslogConfig struct {
	Format          string `json:"format"`
	Hostname        string `json:"hostname"`
	MaxMessageBytes string `json:"max_message_bytes"`
}

type syslogTarget struct {
	base
	address         string
	usesTLS, isCEF  bool
	hostname        string
	maxMessageBytes int
}

func parseSyslog(d Description, c syslogConfig) (Target, error) {
	match := syslogURL.FindStringSubmatch(d.URL)
	if match == nil {
		return nil, syslogURLField.newError("is not a syslog URL")
	}
	format, err := syslogFormatField.parseChoice(c.Format, "json", "ocsf", "cef")
	if err != nil {
		return nil, err
	}
	if !syslogHostname.MatchString(c.Hostname) {
		return nil, syslogHostnameField.newError("is not a host name")
	}
	t := &syslogTarget{base: base{Description: d}, usesTLS: match[1] != "", isCEF: format == "cef", hostname: cmp.Or(c.Hostname, d.product.name)}
	t.limits = BatchLimits{Events: 4096, Bytes: 2 << 20, Interval: syslogInterval}
	defaultPort := "514"
	if t.usesTLS {
		defaultPort = "6514"
	}
	if t.address, t.URL, err = parseAddress(match[2], defaultPort, t.usesTLS); err != nil {
		return nil, err
	}
	t.maxMessageBytes, err = syslogMaxBytesField.parseInteger(c.MaxMessageBytes, syslogDefaultMaxBytes, 480, 1<<20)
	return t, err
}

func (t *syslogTarget) Render(item DeliveryItem) []byte { return t.appendMessage(nil, item.Event) }

// appendMessage appends an RFC 5424 message. It has no byte order mark, which JSON and CEF parsers reject.
func (t *syslogTarget) appendMessage(b []byte, e *record.Event) []byte {
	b = e.Time.UTC().AppendFormat(append(b, syslogPriority+"1 "...), "2006-01-02T15:04:05.999999Z")
	b = append(append(b, ' '), t.hostname...)
	b = append(append(append(b, ' '), t.product.name...), " - "...)
	if len(e.Type) <= syslogMaxMessageID {
		b = append(b, e.Type...)
	} else {
		b = append(b, '-')
	}
	b = append(b, " - "...)
	if t.isCEF {
		return t.appendCEF(b, e)
	}
	return t.appendEvent.appendLine(b, e)
}

var (
	cefHeaderEscaper    = strings.NewReplacer(`\`, `\\`, `|`, `\|`)
	cefExtensionEscaper = strings.NewReplacer(`\`, `\\`, `=`, `\=`, "\n", `\n`, "\r", `\r`)
	cefSeverities       = [...]int{neutral: 1, good: 1, warning: 4, bad: 7}
)

// appendCEF appends an event in ArcSight's Common Event Format.
func (t *syslogTarget) appendCEF(b []byte, e *record.Event) []byte {
	template := templates[e.Type]
	b = fmt.Appendf(b, "CEF:0|%s|%s|1|%s|%s|%d|rt=%d cn1Label=workspace_id cn1=%d cs1Label=event_id cs1=%s cs2Label=data cs2=%s",
		t.product.title, t.product.title, cefHeaderEscaper.Replace(e.Type), cefHeaderEscaper.Replace(cmp.Or(template.title, e.Type)), cefSeverities[template.severity],
		e.Time.UnixMilli(), int64(e.Workspace), cefExtensionEscaper.Replace(e.ID), cefExtensionEscaper.Replace(string(e.Data)))
	if e.Sequence != 0 {
		b = strconv.AppendInt(append(b, " cn2Label=sequence cn2="...), e.Sequence, 10)
	}
	return b
}

func (t *syslogTarget) Open(o Options) (Destination, error) { return &syslogDestination{t, o}, nil }

type syslogDestination struct {
	*syslogTarget
	options Options
}

func (d *syslogDestination) Deliver(ctx context.Context, items []DeliveryItem) []Outcome {
	outcomes := make([]Outcome, len(items))
	frames := newBatchBuffer(items, len(d.hostname)+100)
	var message []byte
	for i := range items {
		if message = d.appendMessage(message[:0], items[i].Event); len(message) > d.maxMessageBytes {
			outcomes[i] = newPermanent(fmt.Sprintf("not sent: the message has %d bytes; raise the server's limit and config.max_message_bytes, which is %d", len(message), d.maxMessageBytes))
			continue
		}
		frames = append(append(strconv.AppendInt(frames, int64(len(message)), 10), ' '), message...)
	}
	if len(frames) == 0 {
		return outcomes
	}
	shared := Outcome{Class: Delivered, Status: statusOK}
	if err := d.send(ctx, frames); err != nil {
		shared = classifyNetworkError(err)
	}
	for i := range outcomes {
		if !outcomes[i].Permanent {
			outcomes[i] = shared
		}
	}
	return outcomes
}

// send writes frames on a new connection. Syslog has no acknowledgement, so it
// then closes its side and waits for the server to close the other: a server does
// that after reading to the end, whereas one that exits with unread data resets.
func (d *syslogDestination) send(ctx context.Context, frames []byte) error {
	ctx, cancel := context.WithTimeout(ctx, d.options.Timeout)
	defer cancel()
	connection, err := d.options.dial(ctx, d.address, d.usesTLS)
	if err != nil {
		return err
	}
	defer connection.Close()
	deadline, _ := ctx.Deadline()
	if err = connection.SetDeadline(deadline); err == nil {
		_, err = connection.Write(frames)
	}
	if err == nil {
		err = httpclient.CloseWrite(connection)
	}
	if err != nil {
		return httpclient.DescribeError("could not write to the server", err)
	}
	switch _, err := io.ReadFull(connection, make([]byte, 1)); {
	case err == nil:
		return errors.New("the server sent data, which a syslog server does not; check the url's scheme and port")
	case !errors.Is(err, io.EOF):
		return httpclient.DescribeError("the server did not read the batch to its end", err)
	}
	return nil
}

// Close does nothing: no connection outlives its batch.
func (*syslogDestination) Close() error { return nil }
