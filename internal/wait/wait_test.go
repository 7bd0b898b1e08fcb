package wait

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestBackoffDoublesUpToItsBound(t *testing.T) {
	b := Backoff{First: 100, Max: 500}
	got := []time.Duration{b.Delay(0), b.Delay(1), b.Delay(2), b.Delay(3), b.Delay(1 << 30)}
	if !slices.Equal(got, []time.Duration{100, 200, 400, 500, 500}) {
		t.Errorf("the delays are %v", got)
	}
}

func TestAWaitWithoutADeadlineEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := Bounded(context.Background())
		defer cancel()
		start := time.Now()
		if Sleep(ctx, time.Hour) || time.Since(start) != DefaultTimeout {
			t.Errorf("it ended after %v", time.Since(start))
		}
	})
}

func TestAFullBufferRefusesOrEvicts(t *testing.T) {
	b := NewBuffer(4, func(s string) int { return len(s) })
	if !b.Add("a") || !b.Add("bb") || b.Add("cc") {
		t.Fatal("it should take three bytes, and not five")
	}
	b.AddOrEvict("dd")
	<-b.Ready()
	if first, _ := b.Take(); first != "bb" || !b.Add("ee") || !slices.Equal(b.TakeAll(), []string{"dd", "ee"}) {
		t.Error("the oldest item should have made room")
	}
	if _, ok := b.Take(); ok || !b.Add("ffff") {
		t.Error("it should be empty")
	}
}

func TestCondWakesAllWhoWaitedBefore(t *testing.T) {
	var c Cond
	first, second := c.Changed(), c.Changed()
	c.Notify()
	<-first
	<-second
	select {
	case <-c.Changed():
		t.Error("a later waiter was woken")
	default:
	}
}
