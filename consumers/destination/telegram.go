package destination

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hooklog/hooklog/domain"
)

var (
	telegramTokenField  = Field{Key: "bot_token", Label: "Bot token", Required: true, Secret: true, Help: "the token from @BotFather, digits, a colon and letters"}
	telegramChatField   = Field{Key: "chat_id", Label: "Chat ID", Required: true, Help: "the chat's numeric id (a group's is negative), or a public channel's @name"}
	telegramThreadField = Field{Key: "message_thread_id", Label: "Topic ID", Help: "the numeric id of a forum topic, or nothing"}
	telegramURLField    = Field{Key: URLField, Label: "Bot API server", Help: "the address of your own Bot API server, or nothing for api.telegram.org"}

	telegramToken   = regexp.MustCompile(`^(?:bot)?(\d+:([\w-]+))$`)
	telegramChannel = regexp.MustCompile(`^(?:@|https://t\.me/)(\w+)$`)
	// telegramWords cannot be taken for a mention, command, hashtag or link.
	telegramWords = regexp.MustCompile(`^[\pL ]+$`)
)

func init() {
	registerHTTP(Kind{Name: "telegram", Title: "Telegram", Fields: []Field{
		telegramTokenField, telegramChatField, telegramThreadField, telegramURLField,
	}}, parseTelegram)
}

type telegramConfig struct {
	BotToken string `json:"bot_token"`
	ChatID   string `json:"chat_id"`
	ThreadID string `json:"message_thread_id"`
}

type telegram struct {
	base
	chat   jsontext.Value
	thread int64
	// movedTo is the group's new id, once Telegram has said that it became a supergroup.
	movedTo atomic.Int64
}

func parseTelegram(b base, c telegramConfig) (HTTPFormat, error) {
	u, err := b.parseURL("https://api.telegram.org")
	if err != nil {
		return nil, err
	}
	token := telegramToken.FindStringSubmatch(c.BotToken)
	switch {
	case token == nil:
		return nil, telegramTokenField.newError("is not a bot token")
	case strings.Contains(u.path, ":") || u.isInDomain("t.me"):
		return nil, telegramURLField.newError("must not name the bot or the chat, which go in config")
	}
	u.path += "/bot" + token[1] + "/sendMessage"
	b.URL, b.Secrets = u.String(), append(b.Secrets, token[1], token[2])
	b.setHeaders("application/json")

	// Telegram allows a message a second to a person, and 20 a minute to a group.
	b.limits = chatLimits(3 * time.Second)
	t := &telegram{base: b}
	if id, err := strconv.ParseInt(c.ChatID, 10, 64); err == nil && id != 0 {
		if t.chat = marshal(id); id > 0 {
			t.limits.Interval = time.Second
		}
	} else if name := telegramChannel.FindStringSubmatch(c.ChatID); name != nil {
		t.chat = marshal("@" + name[1])
	} else {
		return nil, telegramChatField.newError("is not a chat's id")
	}
	if t.thread, err = strconv.ParseInt(cmp.Or(c.ThreadID, "0"), 10, 32); err != nil || t.thread < 0 {
		return nil, telegramThreadField.newError("is not a topic's id")
	}
	return t, nil
}

type telegramMessage struct {
	Chat      jsontext.Value `json:"chat_id"`
	Thread    int64          `json:"message_thread_id,omitzero"`
	Text      string         `json:"text"`
	ParseMode string         `json:"parse_mode"`
	Preview   struct {
		Disabled bool `json:"is_disabled"`
	} `json:"link_preview_options"`
}

func (t *telegram) BuildRequest(items []DeliveryItem, _ time.Time) (domain.Headers, []byte) {
	body := telegramMessage{Chat: t.chat, Thread: t.thread, Text: telegramHTML(newMessage(items[0].Event.Event)), ParseMode: "HTML"}
	body.Preview.Disabled = true
	if id := t.movedTo.Load(); id != 0 {
		body.Chat = marshal(id)
	}
	return t.headers, marshal(body)
}

// telegramHTML sets users' text as code, the one place where Telegram does not
// turn @names, /commands and addresses into live ones. Only text counts towards
// the length limit, not its markup.
func telegramHTML(m message) string {
	code := func(text string) string { return "<code>" + fit(text, math.MaxInt, escapeEntities) + "</code>" }
	var b strings.Builder
	b.WriteString("<b>" + fit(m.title, math.MaxInt, escapeEntities) + "</b>")
	if m.subject != "" {
		b.WriteString(": " + code(m.subject))
	}
	for _, f := range m.facts {
		if !telegramWords.MatchString(f.label) {
			f.label = code(f.label)
		}
		b.WriteString("\n" + f.label + ": " + code(f.value))
	}
	return b.String() + "\n\n" + code(m.footer)
}

type telegramResponse struct {
	OK         *bool `json:"ok"`
	ErrorCode  int   `json:"error_code"`
	Parameters struct {
		RetryAfter float64 `json:"retry_after"`
		MovedTo    int64   `json:"migrate_to_chat_id"`
	} `json:"parameters"`
}

func (t *telegram) ClassifyResponse(r domain.Response, items []DeliveryItem, now time.Time) []Outcome {
	count := len(items)
	var response telegramResponse
	_ = json.Unmarshal(r.Body, &response) // a success echoes the message and may be cut short
	if r.OK() && response.OK != nil && !*response.OK {
		r.Status = max(response.ErrorCode, 400)
	}
	// A group moves only once, which also bounds the throttled outcomes.
	if id := response.Parameters.MovedTo; id != 0 && t.movedTo.CompareAndSwap(0, id) {
		o := newThrottled(minPause)
		o.Error = fmt.Sprintf("the group became a supergroup, so messages now go to %d; set config.chat_id to that", id)
		return o.repeat(count)
	}
	hint := ""
	switch r.Status {
	case 429:
		return newThrottled(cmp.Or(clampSeconds(response.Parameters.RetryAfter), r.RetryAfter(now))).repeat(count)
	case 400:
		hint = "check config.chat_id and config.message_thread_id, and that the bot is in the chat"
	case 401, 404:
		hint = "the bot token is wrong or revoked; check config.bot_token"
	case 403:
		hint = "the bot is blocked, or may not post in the chat"
	}
	return classifyWithHint(r, now, hint).repeat(count)
}
