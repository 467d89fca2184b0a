package dashboard_test

import (
	"fmt"
	"html"
	"regexp"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

var otherProducts = regexp.MustCompile(`(?i).{0,40}(elido|linkharbor|hooklog|[^<\w]links?\b|click).{0,40}`)

func TestNoPageOfAWhiteLabelWorkspaceMentionsAnotherProduct(t *testing.T) {
	s := testutil.StartServer(t, func(c *node.Config) { c.DefaultProfile, c.Dashboard.Name = domain.Standard, "Acme" })
	w, receiver := s.CreateWorkspace(""), testutil.NewReceiver(t)
	s.Expect(201, "PUT", "/v1/event-types/invoice.paid", `{"example":{"total":1}}`)
	endpoint, _ := s.CreateWebhook(w, receiver.URL, `"events":["*"]`)
	s.Publish(w, "invoice.paid", `{}`)
	s.WaitForDeliveries(endpoint, "delivered", 1)
	u := signInAsMember(s, w, "admin")
	u.post(pageOf(endpoint)+"/test", nil, "type", "invoice.paid").follow().expect(200, "was delivered")
	assert.JSONSubset(t, receiver.WaitForRequests(2)[1].Body, `{"type":"invoice.paid","data":{"total":1},"test":true}`)

	queue, visited := []string{pageOf(w) + "/endpoints"}, map[string]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		page := u.get(queue[0])
		assert.Equal(t, otherProducts.FindString(html.UnescapeString(page.body)+fmt.Sprint(page.Header)), "", queue[0])
		for _, e := range page.elements() {
			href := e.attr["href"]
			if strings.HasPrefix(href, "?kind=") {
				href = pageOf(w) + "/endpoints/new" + href
			}
			if start := strings.Index(href, pageOf(w)+"/"); start >= 0 && !visited[href[start:]] {
				queue, visited[href[start:]] = append(queue, href[start:]), true
			}
		}
	}
	assert.True(t, len(visited) > 20, "visited only %d pages", len(visited))
}
