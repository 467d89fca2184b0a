package destination_test

import (
	"io"
	"net"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/consumers/destination"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

func TestSyslogOnRsyslog(t *testing.T) {
	t.Parallel()
	server := startRsyslog(t)
	t.Run("tcp", func(t *testing.T) {
		runConformanceSuite(t, func(*testing.T) receiver { return server.newReceiver(false) })
	})
	t.Run("tls", func(t *testing.T) {
		runConformanceSuite(t, func(*testing.T) receiver { return server.newReceiver(true) })
	})
	t.Run("header and CEF", func(t *testing.T) {
		r := server.newReceiver(false).withSetting(t, "format", "CEF").withSetting(t, "hostname", "cef")
		items := newItems(event("link.broken", "{\"a\":\"b=c\\\\\"\n}"), event("a."+strings.Repeat("b", 31), "{}"))
		items[0].Event.Time, items[0].Event.Sequence = now.Add(123456789), 7
		assertResults(t, r.open(t, nil), items, "S")
		assert.WaitUntil(t, "two messages", func() bool { return len(server.readLines("cef")) == 2 })
		lines := server.readLines("cef")
		assert.Equal(t, lines[0], `local0.info 2026-09-22T09:42:11.123456Z hooklog link.broken CEF:0|Hooklog|Hooklog|1|link.broken|Link's destination is broken|7|`+
			`rt=1790070131123 cn1Label=workspace_id cn1=42 cs1Label=event_id cs1=e1 cs2Label=data cs2={"a":"b\=c\\\\"\n} cn2Label=sequence cn2=7`)
		assert.Contains(t, lines[1], "local0.info 2026-09-22T09:42:11Z hooklog - CEF:0|")
	})
	t.Run("largest message is not truncated", func(t *testing.T) {
		r, items := server.newReceiver(false), newBatch(`{"a":""}`)
		padding := 8096 - len(assert.Must(destination.Parse(r.kind, r.url, []byte(r.config))).Render(items[0]))
		items[0].Event.Data = []byte(`{"a":"` + strings.Repeat("x", padding) + `"}`)
		assertResults(t, r.open(t, nil), items, "S")
		r.assertStored(t, items)
	})
}

func TestSyslogIsDeliveredOnlyIfTheServerReadsToTheEnd(t *testing.T) {
	for _, c := range []struct {
		handle              func(net.Conn)
		expected, errorPart string
	}{
		{func(c net.Conn) { _, _ = io.Copy(io.Discard, c) }, "S", ""},
		{func(c net.Conn) { _, _ = c.Read(make([]byte, 10)) }, "F", "the server"},
		{func(c net.Conn) { _, _ = io.WriteString(c, "HTTP/1.1 400"); _, _ = io.Copy(io.Discard, c) }, "F", "scheme and port"},
	} {
		listener := assert.Must(net.Listen("tcp", "127.0.0.1:0"))
		defer listener.Close()
		go func() {
			if connection, err := listener.Accept(); err == nil {
				defer connection.Close()
				c.handle(connection)
			}
		}()
		assertResults(t, receiver{kind: "syslog", url: "syslog://" + listener.Addr().String()}.open(t, nil), newSmallBatch(2), c.expected, c.errorPart)
	}
}
