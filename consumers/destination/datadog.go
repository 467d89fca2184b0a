package destination

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	"github.com/hooklog/hooklog/domain"
)

// Datadog returns 202 and then drops a log dated more than 18 hours ago or 2
// ahead. These leave an hour for the way there and for clocks that disagree.
const (
	datadogOldest = 17 * time.Hour
	datadogNewest = time.Hour
)

const datadogIntake = "http-intake.logs."

var (
	datadogSiteField = Field{Key: "site", Label: "Site", Help: "your Datadog site, such as datadoghq.eu or us5.datadoghq.com, or nothing for datadoghq.com"}
	// datadogSite also finds the site in the address of its web pages or API.
	datadogSite = regexp.MustCompile(`^(?:https://)?(?:app\.|api\.|http-intake\.logs\.)?((?:[a-z]+\d+\.)?(?:datadoghq\.com|datadoghq\.eu|ddog-gov\.com))(?:/.*)?$`)
)

func init() {
	registerHTTP(Kind{Name: "datadog", Title: "Datadog", Firehose: true, Fields: []Field{
		{Key: "api_key", Label: "API key", Required: true, Secret: true, Help: "an API key (not an application key) from Organization Settings"},
		datadogSiteField,
		{Key: "service", Label: "Service", maxBytes: 100, Help: "the logs' service, or nothing for hooklog"},
		{Key: "tags", Label: "Tags", maxBytes: 500, Help: "tags for every log, such as env:prod,team:security"},
		{Key: "hostname", Label: "Host name", maxBytes: 255, Help: "the logs' host, or nothing"},
		{Key: URLField, Label: "Proxy URL", Help: "the address of a proxy for the logs intake, or nothing to send to the site"},
	}}, parseDatadog)
}

type datadogConfig struct {
	APIKey   string `json:"api_key"`
	Site     string `json:"site"`
	Service  string `json:"service"`
	Tags     string `json:"tags"`
	Hostname string `json:"hostname"`
}

type datadog struct {
	base
	prefix []byte
}

func parseDatadog(b base, c datadogConfig) (HTTPFormat, error) {
	site := datadogSite.FindStringSubmatch(strings.ToLower(cmp.Or(c.Site, "datadoghq.com")))
	if site == nil {
		return nil, datadogSiteField.newError("is not a Datadog site")
	}
	u, err := b.parseURL("https://" + datadogIntake + site[1])
	if err != nil {
		return nil, err
	}
	if own := datadogSite.FindStringSubmatch(u.host); own != nil && (!strings.HasPrefix(u.host, datadogIntake) || c.Site != "" && own[1] != site[1]) {
		return nil, domain.InvalidField(URLField, "is not the logs intake of this Datadog site; leave it out and set config.site")
	}
	b.URL = u.withPathSuffix("/api/v2/logs").String()
	b.setHeaders("application/json", domain.Header{Name: "DD-API-KEY", Value: c.APIKey})
	// With what each log adds, a full batch stays below the intake's 5 MB.
	b.limits = BatchLimits{Events: 1000, Bytes: 2 << 20}
	return &datadog{base: b, prefix: openObject(struct {
		Source   string `json:"ddsource"`
		Service  string `json:"service"`
		Tags     string `json:"ddtags,omitempty"`
		Hostname string `json:"hostname,omitempty"`
	}{b.product.name, cmp.Or(c.Service, b.product.name), c.Tags, c.Hostname})}, nil
}

// BuildRequest nests the envelope, so that its timestamp is not taken for the log's.
// A log without one is dated on arrival.
func (d *datadog) BuildRequest(items []DeliveryItem, now time.Time) (domain.Headers, []byte) {
	oldest, newest := now.Add(-datadogOldest), now.Add(datadogNewest)
	b := append(newBatchBuffer(items, len(d.prefix)+120), '[')
	for i := range items {
		e := items[i].Event
		if i > 0 {
			b = append(b, ',')
		}
		b = append(b, d.prefix...)
		if e.Time.After(oldest) && e.Time.Before(newest) {
			b = append(e.Time.UTC().AppendFormat(append(b, `"timestamp":"`...), "2006-01-02T15:04:05.999Z"), `",`...)
		}
		b = append(append(b, `"message":"`...), e.Type...)
		b = append(d.appendEvent(append(b, `","event":`...), e), '}')
	}
	return d.headers, append(b, ']')
}

func (d *datadog) ClassifyResponse(r domain.Response, items []DeliveryItem, now time.Time) []Outcome {
	hint := ""
	if r.Status == 401 || r.Status == 403 {
		hint = "the key is wrong or belongs to another site; check config.api_key and config.site"
	}
	return classifyBatch(r, now, hint).repeat(len(items))
}
