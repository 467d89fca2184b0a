package destination

import (
	"cmp"
	"encoding/base64"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/hooklog/hooklog/domain"
)

var elasticIndexField = Field{Key: "index", Label: "Index", maxBytes: 255, Help: "a lower-case index, alias or data stream, or nothing for hooklog"}

func init() {
	registerHTTP(Kind{Name: "elasticsearch", Title: "Elasticsearch or OpenSearch", Firehose: true, Fields: []Field{
		{Key: URLField, Label: "Cluster URL", Required: true, Help: "the cluster's address, such as https://elastic.example.com:9200"},
		elasticIndexField,
		{Key: "api_key", Label: "API key", Secret: true, Help: "an encoded API key, or a user name and password instead"},
		{Key: "username", Label: "User name", Help: "a user who may create documents in the index"},
		{Key: "password", Label: "Password", Secret: true, Help: "that user's password"},
	}}, parseElastic)
}

type elasticConfig struct {
	Index    string `json:"index"`
	APIKey   string `json:"api_key"`
	Username string `json:"username"`
	Password string `json:"password"`
}

// An index gives each field one type, while events are free to differ: the
// actor of an audit entry may be a string or an object. An event that conflicts
// with the mapping is noted in conflicts and next sent with its data as text,
// so that it is stored all the same.
type elastic struct {
	base
	conflicts idSet
}

func parseElastic(b base, c elasticConfig) (HTTPFormat, error) {
	u, err := b.parseURL("")
	if err != nil {
		return nil, err
	}
	if c.Index != strings.ToLower(c.Index) || strings.ContainsAny(c.Index, `\/*?"<>|,#: `) || strings.IndexAny(c.Index, "-_+.") == 0 {
		return nil, elasticIndexField.newError("is not a valid index name")
	}
	path := "/" + url.PathEscape(cmp.Or(c.Index, b.product.name)) + "/_bulk"
	if strings.HasSuffix(u.path, "/_bulk") && !strings.HasSuffix(u.path, path) {
		return nil, domain.InvalidField(URLField, "must be the cluster's address, without /_bulk; name the index in config.index")
	}
	u.path = strings.TrimSuffix(u.path, path) + path
	b.URL = u.withParameter("filter_path", "error.type,errors,items.*.status,items.*.error.type,items.*.error.reason,items.*.failure_store").String()

	scheme, credential, err := c.authorization()
	if err != nil {
		return nil, err
	}
	var auth domain.Headers
	if credential != "" {
		auth = domain.Headers{{Name: "Authorization", Value: scheme + " " + credential}}
	}
	b.Secrets = append(b.Secrets, credential)
	b.setHeaders("application/x-ndjson", auth...)
	// The limit allows for a proxy that drops filter_path.
	b.limits = BatchLimits{Events: 1000, Bytes: 2 << 20}
	b.maxResponseBytes = 2 << 20
	return &elastic{base: b}, nil
}

func (c elasticConfig) authorization() (scheme, credential string, err error) {
	key := withoutScheme(c.APIKey, "ApiKey")
	switch {
	case key != "" && c.Username+c.Password != "":
		return "", "", domain.InvalidField("config.api_key", "cannot go with a user name or password; keep one way to sign in")
	case c.Username == "" && c.Password != "":
		return "", "", domain.InvalidField("config.username", "is required with a password")
	case c.Username != "" && c.Password == "":
		return "", "", domain.InvalidField("config.password", "is required with a user name")
	case c.Username != "":
		return "Basic", base64.StdEncoding.EncodeToString([]byte(c.Username + ":" + c.Password)), nil
	case strings.Contains(key, ":"): // id:key, as Kibana shows it for Beats
		key = base64.StdEncoding.EncodeToString([]byte(key))
	}
	return "ApiKey", key, nil
}

func (t *elastic) BuildRequest(items []DeliveryItem, _ time.Time) (domain.Headers, []byte) {
	b := newBatchBuffer(items, 140)
	var id []byte
	for i := range items {
		e := items[i].Event
		id = appendGlobalID(id[:0], e.Event)                               // makes a resend a harmless conflict
		b, _ = jsontext.AppendQuote(append(b, `{"create":{"_id":`...), id) // ids are ASCII
		b = append(b, "}}\n"...)
		b = append(e.Time.UTC().AppendFormat(append(b, `{"@timestamp":"`...), time.RFC3339Nano), '"')
		if t.conflicts.has(id) {
			b, _ = jsontext.AppendQuote(append(b, `,"data_json":`...), e.Data) // data is UTF-8
			e = new(*e)
			e.Data, e.Envelope = []byte("{}"), nil
		}
		start := len(b)
		b = t.appendEvent.appendLine(b, e)
		b[start] = ',' // its members join the document's
		b = append(b, '\n')
	}
	return t.headers, b
}

type bulkResponse struct {
	// Error is set when the whole request failed.
	Error  bulkError `json:"error"`
	Errors *bool     `json:"errors"`
	Items  []struct {
		Create bulkItem `json:"create"`
	} `json:"items"`
}

type bulkItem struct {
	Status int       `json:"status"`
	Error  bulkError `json:"error"`
	// FailureStore is "used" when a data stream rejected the document and stored it
	// there, under another _id. The status is then 201, and the response reports no errors.
	FailureStore string `json:"failure_store"`
}

type bulkError struct {
	Type   string `json:"type"`
	Reason string `json:"reason"`
}

func (t *elastic) ClassifyResponse(r domain.Response, items []DeliveryItem, now time.Time) []Outcome {
	count := len(items)
	var response bulkResponse
	err := json.Unmarshal(r.Body, &response, jsontext.AllowInvalidUTF8(true))
	switch {
	case !r.OK() && response.Error.Type == clusterBlockError:
		return newClusterBlock(r.Status).repeat(count)
	case !r.OK():
		return classifyBatch(r, now, elasticHint(r.Status)).repeat(count)
	case err == nil && response.Errors != nil && !*response.Errors && len(response.Items) == 0:
		return Outcome{Class: Delivered}.repeat(count)
	case err != nil || len(response.Items) != count:
		o := newWrongService(r)
		o.Split = count > 1 && len(r.Body) >= t.maxResponseBytes // truncated, so fewer events may fit
		return o.repeat(count)
	}
	outcomes := make([]Outcome, count)
	for i, item := range response.Items {
		outcomes[i] = t.classifyItem(item.Create, &items[i])
	}
	return outcomes
}

const clusterBlockError = "cluster_block_exception"

func newClusterBlock(status int) Outcome {
	reason := "the index or the cluster has a write block, or is starting"
	if status == 429 {
		reason = "the cluster blocks writes because a disk is full; free some space"
	}
	return Outcome{Class: Unavailable, Error: reason + " (" + clusterBlockError + ")"}
}

func (t *elastic) classifyItem(result bulkItem, item *DeliveryItem) Outcome {
	const conflict = "the event does not fit the index's mapping; the next attempt sends its data as text in data_json"
	isFirstConflict := func() bool { return t.conflicts.add(appendGlobalID(nil, item.Event.Event)) }
	switch {
	case result.FailureStore == "used":
		if isFirstConflict() {
			return newRejected(conflict)
		}
		// Each further attempt would only add a copy there.
		return newPermanent("the data stream put the event in its failure store, even with its data as text; look there for the reason")
	case result.Status == 200 || result.Status == 201 || result.Status == 409:
		return Outcome{Class: Delivered}
	case result.Error.Type == clusterBlockError:
		return newClusterBlock(result.Status)
	case result.Status == 429:
		return newThrottled(time.Second)
	case result.Status == 400 && result.Error.isMappingConflict():
		if isFirstConflict() {
			return newRejected(conflict)
		}
		return newRejected("the event does not fit the index's mapping, even with its data as text; check the mapping")
	}
	o := newRejected("the cluster answered " + strconv.Itoa(result.Status) + " for this event: " + cmp.Or(elasticHint(result.Status), "it was not stored"))
	if elasticErrorType.MatchString(result.Error.Type) {
		o.Error += " (" + result.Error.Type + ")"
	}
	if result.Status >= 500 {
		o.Class = Unavailable
	}
	return o
}

var (
	// elasticErrorType matches a type that is safe to show in the delivery log.
	elasticErrorType = regexp.MustCompile(`^[a-z_]{1,60}_exception$`)
	// elasticMappingReason matches, outside the bracketed names and values, a reason that is about the mapping.
	elasticMappingReason = regexp.MustCompile(`^(?:[^\[]|\[[^\]]*\])*?(?i:mapp(?:er|ing)|limit of (?:total|nested) fields|immense term|field name)`)
)

func (e bulkError) isMappingConflict() bool {
	if e.Type == "illegal_argument_exception" {
		return elasticMappingReason.MatchString(e.Reason)
	}
	return e.Type == "document_parsing_exception" || strings.Contains(e.Type, "mapp")
}

func elasticHint(status int) string {
	switch status {
	case 401:
		return "the credentials are wrong; check config"
	case 403:
		return "the credentials may not create documents in this index, or it is read-only"
	case 400, 405:
		return "check that the url is the cluster's own, and that config.index is open and its pipeline works"
	case 404:
		return "the index does not exist; create it, or check the url and config.index"
	}
	return ""
}
