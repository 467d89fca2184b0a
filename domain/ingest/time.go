package ingest

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/hooklog/hooklog/domain"
)

const timeExample = "2026-09-22T09:42:11Z"

// looseTime matches the unambiguous spellings that databases and languages
// print. Its groups: date, hour and minute, second, fraction, zone, offset hour, offset minute.
var looseTime = regexp.MustCompile(
	`^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(?::(\d\d)([.,]\d+)?)? ?(Z|UTC|GMT|([+-]\d\d)(?::?(\d\d))?)?)?$`)

// ParseTime reads an RFC 3339 time, or a near spelling of one that has a
// single meaning, and returns it in UTC and whole seconds. Errors name field.
func ParseTime(field, text string) (time.Time, error) {
	t, err := ParseExactTime(field, text)
	return t.Truncate(time.Second), err
}

// ParseExactTime is ParseTime, but keeps the fraction of a second.
func ParseExactTime(field, text string) (time.Time, error) {
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		if t, err = parseLooseTime(field, text); err != nil {
			return time.Time{}, err
		}
	}
	t = t.UTC()
	if year := t.Year(); year < 0 || year > 9999 {
		return time.Time{}, domain.InvalidField(field, "must lie in the years 0000 to 9999 in UTC")
	}
	return t, nil
}

func parseLooseTime(field, text string) (time.Time, error) {
	m := looseTime.FindStringSubmatch(strings.ToUpper(strings.TrimSpace(text)))
	if m == nil {
		if _, err := strconv.ParseFloat(text, 64); err == nil {
			return time.Time{}, domain.InvalidField(field, "is a number, which could be seconds or milliseconds; write it as RFC 3339, such as %q", timeExample)
		}
		return time.Time{}, domain.InvalidField(field, "must be an RFC 3339 time, year first, such as %q", timeExample)
	}
	date, clock, second, zone := m[1], m[2], m[3], "Z"
	if m[5] == "" {
		return time.Time{}, domain.InvalidField(field, "has no time zone, so it could be UTC or local time; end the time of day with Z or an offset such as +02:00, as in %q", timeExample)
	}
	if m[6] != "" {
		zone = m[6] + ":" + (m[7] + "00")[:2]
	}
	switch second {
	case "":
		second = "00"
	case "60": // a leap second, which Go's times cannot hold
		second = "59"
	}
	t, err := time.Parse(time.RFC3339, date+"T"+clock+":"+second+m[4]+zone)
	if err != nil {
		return time.Time{}, domain.InvalidField(field, "is no real date and time; the order is year-month-day, as in %q", timeExample)
	}
	return t, nil
}

func optionalTime(field, text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	return ParseExactTime(field, text)
}
