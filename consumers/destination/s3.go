package destination

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/xml"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/smithy-go/encoding/httpbinding"
	"github.com/klauspost/compress/gzip"

	"github.com/hooklog/hooklog/consumers/httpclient"
	"github.com/hooklog/hooklog/domain"
)

const (
	s3DefaultFlushSeconds = 60
	s3MaxFlushSeconds     = 900
)

var (
	s3URLField    = Field{Key: URLField, Label: "Endpoint URL", Help: "the address of an S3-compatible server, without the bucket, or nothing for Amazon S3"}
	s3BucketField = Field{Key: "bucket", Label: "Bucket", Required: true, maxBytes: 255, Help: "the name of an existing bucket, without s3://"}
	s3PrefixField = Field{Key: "prefix", Label: "Prefix", maxBytes: 512, Help: "the start of every object's key, such as logs/events, or nothing"}
	s3FlushField  = Field{Key: "flush_seconds", Label: "Flush interval", Help: "the seconds of events that one object collects, from 1 to 900, or nothing for 60"}

	s3BucketName = regexp.MustCompile(`^[A-Za-z0-9][\w.-]+[A-Za-z0-9]$`)
	// s3HostLabel matches a bucket that can be part of a host name under a wildcard certificate.
	s3HostLabel = regexp.MustCompile(`^[a-z0-9-]{3,63}$`)
)

func init() {
	Register(Kind{Name: "s3", Title: "Amazon S3 or compatible", Firehose: true, Fields: []Field{
		s3BucketField, awsRegionField, s3PrefixField, awsKeyIDField, awsSecretKeyField, s3FlushField, s3URLField,
	}}, parseS3)
}

type s3Config struct {
	awsConfig
	Bucket       string `json:"bucket"`
	Prefix       string `json:"prefix"`
	FlushSeconds string `json:"flush_seconds"`
}

// s3Target's URL is the bucket's, without a final slash.
type s3Target struct {
	base
	signer awsSigner
	// prefix is empty or ends in a slash.
	prefix string
}

func parseS3(d Description, c s3Config) (Target, error) {
	t := &s3Target{base: base{Description: d}}
	if !s3BucketName.MatchString(c.Bucket) {
		return nil, s3BucketField.newError("is not a bucket's name")
	}
	if d.URL == "" && !awsRegionName.MatchString(c.Region) {
		return nil, domain.InvalidField("config.region", "is required for Amazon S3; give the bucket's region, such as eu-west-1")
	}
	amazonURL := "https://s3." + c.Region + ".amazonaws.com"
	if strings.HasPrefix(c.Region, "cn-") {
		amazonURL += ".cn"
	}
	u, err := t.parseURL(amazonURL)
	if err != nil {
		return nil, err
	}
	if u.query != "" || strings.HasSuffix(u.path, "/"+c.Bucket) || strings.HasPrefix(u.host, c.Bucket+".s3.") {
		return nil, s3URLField.newError("must not name the bucket or have a query")
	}
	if t.signer, err = c.newSigner("s3", u.host); err != nil {
		return nil, err
	}
	t.URL = u.String() + "/" + c.Bucket
	if u.String() == amazonURL && s3HostLabel.MatchString(c.Bucket) {
		t.URL = "https://" + c.Bucket + "." + u.host
	}
	if _, err := url.Parse(t.URL); err != nil {
		return nil, s3URLField.newError("has an invalid escape")
	}
	for segment := range strings.FieldsFuncSeq(c.Prefix, func(r rune) bool { return r == '/' }) {
		if segment == "." || segment == ".." {
			return nil, s3PrefixField.newError("has a . or .. segment")
		}
		t.prefix += segment + "/"
	}
	flushSeconds, err := s3FlushField.parseInteger(c.FlushSeconds, s3DefaultFlushSeconds, 1, s3MaxFlushSeconds)
	t.limits = BatchLimits{Events: 4096, Bytes: 4 << 20, FlushInterval: time.Duration(flushSeconds) * time.Second}
	t.setHeaders("application/gzip")
	t.HeaderNames = slices.Concat(t.HeaderNames, awsHeaderNames, []string{"Content-MD5"})
	return t, err
}

func (t *s3Target) Render(item DeliveryItem) []byte { return t.appendEvent.appendLine(nil, item.Event) }

func (t *s3Target) Open(o Options) (Destination, error) {
	d := &s3Destination{s3Target: t, options: o, redactor: redactor{scanRequests: true}}
	d.redactor.addSecrets(t.Secrets...)
	for _, h := range o.Headers {
		d.redactor.addHeader(h)
	}
	return d, nil
}

type s3Destination struct {
	*s3Target
	options  Options
	redactor redactor
	isolator isolator
}

// Deliver writes one object for each day on which the items' events were accepted.
// There are several only at midnight and in a replay.
func (d *s3Destination) Deliver(ctx context.Context, items []DeliveryItem) []Outcome {
	ctx, cancel := context.WithTimeout(ctx, d.options.Timeout)
	defer cancel()
	getDay := func(item DeliveryItem) time.Time { return item.Event.At.Truncate(24 * time.Hour) }
	outcomes := make([]Outcome, 0, len(items))
	for len(items) > 0 {
		count := 1
		for count < len(items) && getDay(items[count]).Equal(getDay(items[0])) {
			count++
		}
		if ctx.Err() != nil {
			return append(outcomes, Outcome{Class: LocalError, Error: "no time was left for another object"}.repeat(len(items))...)
		}
		outcomes, items = append(outcomes, d.isolator.deliver(ctx, items[:count], d.putObject)...), items[count:]
	}
	return outcomes
}

func (d *s3Destination) putObject(ctx context.Context, items []DeliveryItem) []Outcome {
	objectURL := d.URL + "/" + httpbinding.EscapePath(d.prefix+newObjectKey(items), false)
	poster, err := d.options.Network.NewPoster(objectURL, httpclient.NewTLS(d.options.Auth))
	parsedURL, parseErr := url.Parse(objectURL)
	if err != nil || parseErr != nil {
		return newRejected("the object's URL is too long; shorten the url or config.prefix").repeat(len(items))
	}
	body := d.compress(items)
	// A bucket with Object Lock rejects a request that has no checksum.
	checksum := md5.Sum(body)
	headers := slices.Concat(d.headers, d.options.Headers, domain.Headers{{Name: "Content-MD5", Value: base64.StdEncoding.EncodeToString(checksum[:])}})
	headers = d.signer.sign(http.MethodPut, parsedURL, headers, body, time.Now())
	response := poster.Post(httpclient.Request{Method: http.MethodPut, Headers: headers, Body: body, Timeout: getRemainingTime(ctx)})
	outcomes := classifyPut(response, time.Now()).repeat(len(items))
	d.redactor.recordExchange(outcomes, headers, response)
	return outcomes
}

// newObjectKey returns YYYY/MM/DD/YYYYMMDDThhmmssZ-DELIVERY-HASH.ndjson.gz, with
// the time at which the first event was accepted, and its delivery id. The hash
// covers every delivery id, so a retry of the batch overwrites its object, and
// no other batch can.
func newObjectKey(items []DeliveryItem) string {
	ids := make([]byte, 0, 8*len(items))
	for i := range items {
		ids = binary.BigEndian.AppendUint64(ids, uint64(items[i].Delivery.ID))
	}
	hash := sha256.Sum256(ids)
	return fmt.Sprintf("%s-%d-%x.ndjson.gz", items[0].Event.At.UTC().Format("2006/01/02/20060102T150405Z"), items[0].Delivery.ID, hash[:8])
}

var gzipWriters = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

// compress returns the events as gzipped NDJSON. Writes to a bytes.Buffer cannot fail.
func (t *s3Target) compress(items []DeliveryItem) []byte {
	var compressed bytes.Buffer
	writer := gzipWriters.Get().(*gzip.Writer)
	writer.Reset(&compressed)
	var line []byte
	for i := range items {
		line = append(t.appendEvent.appendLine(line[:0], items[i].Event), '\n')
		_, _ = writer.Write(line)
	}
	_ = writer.Close()
	writer.Reset(nil)
	gzipWriters.Put(writer)
	return compressed.Bytes()
}

func classifyPut(r domain.Response, now time.Time) Outcome {
	var response struct{ Code string }
	_ = xml.Unmarshal(r.Body, &response) // a success has no body
	switch {
	case r.OK() && (r.Headers.Get("ETag") == "" || len(bytes.TrimSpace(r.Body)) > 0):
		return newWrongService(r)
	case r.OK():
		return Outcome{Class: Delivered}
	case response.Code == "SlowDown":
		return newThrottled(cmp.Or(r.RetryAfter(now), time.Second))
	}
	return classifyAWSError(r, response.Code, false, now)
}

// Close does nothing: idle connections belong to the pool that all endpoints share.
func (*s3Destination) Close() error { return nil }
