package cluster

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hooklog/hooklog/internal/testutil"
)

const (
	publishersPerNode = 2
	publishInterval   = 35 * time.Millisecond
)

var httpClient = &http.Client{Timeout: testutil.Timeout, Transport: &http.Transport{MaxIdleConnsPerHost: 8}}

// load publishes through every node that is in rotation. As a producer should,
// it sends an unconfirmed event again under the same id, to whichever node.
type load struct {
	tracker *deliveryTracker
	ctx     context.Context
	cancel  context.CancelFunc
	group   sync.WaitGroup
	again   chan int

	failures  atomic.Int64
	lastError atomic.Pointer[error]
}

func newLoad(l *deliveryTracker) *load {
	ctx, cancel := context.WithCancel(context.Background())
	return &load{tracker: l, ctx: ctx, cancel: cancel, again: make(chan int, 1024)}
}

func (l *load) drive(m *member) {
	for range publishersPerNode {
		l.group.Go(func() {
			for tick := time.Tick(publishInterval); l.ctx.Err() == nil; <-tick {
				m.serve(func() { l.publish(m.URL) })
			}
		})
	}
}

// manage renames workspaces through one node, and expects the next to show it.
func (l *load) manage(members []*member) {
	l.group.Go(func() {
		for i, tick := 0, time.Tick(publishInterval); l.ctx.Err() == nil; <-tick {
			i++
			path, name := fmt.Sprint("/v1/workspaces/", workspaceOf(i+i/workspaces)), rand.Text()
			if _, ok := l.tryRequest(members[i%len(members)], "PATCH", path, fmt.Sprintf(`{"name":%q}`, name)); !ok {
				continue
			}
			if shown, ok := l.tryRequest(members[(i+1)%len(members)], "GET", path, ""); ok && !strings.Contains(shown, name) {
				withLock(l.tracker, func() bool {
					l.tracker.reportViolation("a change to %s was not visible on the next node", path)
					return true
				})
			}
		}
	})
}

func (l *load) tryRequest(m *member, method, path, body string) (response string, ok bool) {
	m.serve(func() {
		var err error
		if response, err = request(method, m.URL+path, body); err != nil {
			l.fail(err)
		}
		ok = err == nil
	})
	return response, ok
}

func (l *load) fail(err error) {
	l.failures.Add(1)
	l.lastError.Store(&err)
}

func (l *load) stop() {
	l.cancel()
	l.group.Wait()
}

func (l *load) publish(url string) {
	var event int
	select {
	case event = <-l.again:
	default:
		event = l.tracker.issueEventID()
	}
	if err := post(url, event); err != nil {
		l.fail(err)
		l.again <- event
		return
	}
	l.tracker.acknowledge(event)
}

func post(url string, events ...int) error {
	var body strings.Builder
	for _, n := range events {
		fmt.Fprintf(&body, `{"workspace_id":%d,"id":"%d","type":"link.created","data":{"id":%[2]d,"title":"%0200d"}}`+"\n", workspaceOf(n), n, 0)
	}
	_, err := request("POST", url+"/v1/events", body.String())
	return err
}

func request(method, url, body string) (string, error) {
	r, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	r.Header.Set("Authorization", "Bearer "+testutil.AdminToken)
	response, err := httpClient.Do(r)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %s: %s: %s", method, url, response.Status, content)
	}
	return string(content), err
}
