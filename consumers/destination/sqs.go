package destination

import (
	"cmp"
	"crypto/md5"
	"encoding/hex"
	"encoding/json/v2"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hooklog/hooklog/domain"
)

var (
	sqsURLField = Field{Key: URLField, Label: "Queue URL", Required: true, Help: "the queue's URL, such as https://sqs.eu-west-1.amazonaws.com/123456789012/events"}

	// sqsQueuePath's group is a proxy's prefix, before the account and the queue's name.
	sqsQueuePath = regexp.MustCompile(`^((?:/[\w.~-]+)*)/[\w-]+/[\w-]+(?:\.fifo)?$`)
	// sqsEscaper escapes the only characters that JSON allows and SQS does not.
	sqsEscaper = strings.NewReplacer("\ufffe", `\ufffe`, "\uffff", `\uffff`)
)

func init() {
	registerHTTP(Kind{Name: "sqs", Title: "Amazon SQS", Firehose: true, Fields: []Field{
		sqsURLField, awsRegionField, awsKeyIDField, awsSecretKeyField,
	}}, parseSQS)
}

// sqs calls SendMessageBatch with the AWS JSON protocol.
type sqs struct {
	base
	signer   awsSigner
	apiURL   *url.URL
	queueURL string
	isFIFO   bool
}

func parseSQS(b base, c awsConfig) (HTTPFormat, error) {
	u, err := b.parseURL("")
	if err != nil {
		return nil, err
	}
	match := sqsQueuePath.FindStringSubmatch(u.path)
	if match == nil || u.query != "" {
		return nil, sqsURLField.newError("does not end in an account and a queue's name")
	}
	s := &sqs{base: b, queueURL: u.String(), isFIFO: strings.HasSuffix(u.path, ".fifo")}
	// A queue's name is no secret, even if it looks random.
	s.URL, s.MaskedURL = u.origin+match[1]+"/", s.queueURL
	if s.apiURL, err = url.Parse(s.URL); err != nil {
		return nil, sqsURLField.newError("is not a valid URL")
	}
	s.setHeaders("application/x-amz-json-1.0", domain.Header{Name: "X-Amz-Target", Value: "AmazonSQS.SendMessageBatch"})
	s.HeaderNames = slices.Concat(s.HeaderNames, awsHeaderNames)
	// Escaping at most doubles the data, which keeps a full batch below the limit of 1 MiB.
	s.limits, s.maxResponseBytes = BatchLimits{Events: 10, Bytes: 500 << 10}, 64<<10
	s.signer, err = c.newSigner("sqs", u.host)
	return s, err
}

type sqsEntry struct {
	ID              string `json:"Id"`
	Body            string `json:"MessageBody"`
	GroupID         string `json:"MessageGroupId,omitempty"`
	DeduplicationID string `json:"MessageDeduplicationId,omitempty"`
}

func (s *sqs) newMessageBody(item *DeliveryItem) string {
	return sqsEscaper.Replace(string(s.appendEvent(nil, item.Event)))
}

func (s *sqs) BuildRequest(items []DeliveryItem, now time.Time) (domain.Headers, []byte) {
	entries := make([]sqsEntry, len(items))
	for i := range items {
		entries[i] = sqsEntry{ID: strconv.Itoa(i), Body: s.newMessageBody(&items[i])}
		if s.isFIFO {
			// A retry has the same delivery id, and a replay a new one.
			entries[i].GroupID, entries[i].DeduplicationID = items[i].Event.Workspace.String(), items[i].Delivery.ID.String()
		}
	}
	body := marshal(struct {
		QueueURL string     `json:"QueueUrl"`
		Entries  []sqsEntry `json:"Entries"`
	}{s.queueURL, entries})
	return s.signer.sign(http.MethodPost, s.apiURL, s.headers, body, now), body
}

type sqsResponse struct {
	// ErrorType is namespace#Code when the whole request failed.
	ErrorType  string      `json:"__type"`
	Successful []sqsResult `json:"Successful"`
	Failed     []sqsResult `json:"Failed"`
}

type sqsResult struct {
	ID          string `json:"Id"`
	BodyMD5     string `json:"MD5OfMessageBody"`
	Code        string `json:"Code"`
	SenderFault bool   `json:"SenderFault"`
}

func (s *sqs) ClassifyResponse(r domain.Response, items []DeliveryItem, now time.Time) []Outcome {
	var response sqsResponse
	_ = json.Unmarshal(r.Body, &response) // an entry without a result is not delivered
	if !r.OK() {
		return classifySQSError(r, response.ErrorType[strings.LastIndexAny(response.ErrorType, "#.")+1:], now).repeat(len(items))
	}
	outcomes := newWrongService(r).repeat(len(items))
	for _, result := range slices.Concat(response.Successful, response.Failed) {
		if i, err := strconv.Atoi(result.ID); err == nil && i >= 0 && i < len(items) {
			outcomes[i] = s.classifyResult(result, &items[i])
		}
	}
	return outcomes
}

func (s *sqs) classifyResult(result sqsResult, item *DeliveryItem) Outcome {
	reason := "SQS rejected this event: " + cmp.Or(describeAWSError(result.Code), "it gave no reason")
	switch {
	case result.Code == "":
		if sum := md5.Sum([]byte(s.newMessageBody(item))); result.BodyMD5 != hex.EncodeToString(sum[:]) {
			return newRejected("the checksum that SQS returned is not that of the message")
		}
		return Outcome{Class: Delivered}
	case strings.Contains(result.Code, "Throttl"):
		return newThrottled(time.Second)
	case result.Code == "InvalidParameterValue":
		return newPermanent(reason + "; it may exceed the queue's maximum message size")
	case result.Code == "InvalidMessageContents":
		return newPermanent(reason)
	case result.SenderFault:
		return newRejected(reason)
	}
	return Outcome{Class: Unavailable, Error: reason}
}

// classifySQSError goes by the code, since SQS responds 400 to nearly everything.
func classifySQSError(r domain.Response, code string, now time.Time) Outcome {
	if strings.Contains(code, "Throttl") {
		return newThrottled(time.Second)
	}
	isAboutEvents := strings.HasPrefix(code, "BatchRequestTooLong") || strings.HasPrefix(code, "InvalidParameterValue") || code == "InvalidMessageContents"
	return classifyAWSError(r, code, isAboutEvents, now)
}
