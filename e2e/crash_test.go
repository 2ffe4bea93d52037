package e2e

import (
	"flag"
	"math/rand/v2"
	"testing"
	"time"
)

var crashKills = flag.Int("kills", 10, "how often the crash tests kill the server")

func TestRandomKills(t *testing.T) {
	killAtRandom(newWorld(t), func() {}, (*traffic).addSlack, (*traffic).addDiscord, (*traffic).addHook, (*traffic).addTasks)
}

// The seed fixes the lives' lengths and the draws of the traffic, not the scheduler.
func killAtRandom(w *world, afterKill func(), morePlatforms ...func(*traffic)) {
	tr := newTraffic(w)
	for _, add := range morePlatforms {
		add(tr)
	}
	w.start()
	lives := rand.New(rand.NewPCG(*trafficSeed, 1))
	upTo := func(d time.Duration) time.Duration { return time.Duration(lives.Int64N(int64(d))) }
	for kill := range *crashKills {
		if w.process == nil { // this one dies while it starts and recovers
			starting := w.command(w.Context(), "serve")
			starting.Stderr, starting.WaitDelay = &w.log, time.Second
			w.must(starting.Start())
			tr.flow(upTo(80 * time.Millisecond))
			_ = starting.Process.Kill()
			_ = starting.Wait()
			equal(w, "the exit code of a server that was killed", starting.ProcessState.ExitCode(), -1)
		} else {
			tr.flow(upTo(1500 * time.Millisecond))
			w.kill()
			equal(w, "the exit code of a server that was killed", w.process.ProcessState.ExitCode(), -1)
		}
		afterKill()
		tr.flow(upTo(50 * time.Millisecond))
		if w.process = nil; kill == *crashKills-1 || lives.IntN(5) > 0 {
			w.launch()
		}
	}
	tr.awaitAnswers()
	w.stop()
	sum := tr.check()
	w.Logf("seed %d, %d kills: %+v", *trafficSeed, *crashKills, sum)
	w.lacks(w.log.String(), "damaged line", "level=ERROR")
	equal(w, "jobs answered or set aside", sum.Answered+sum.SetAside, sum.Jobs)
	equal(w, "at most one job in 200 is set aside", sum.SetAside <= 1+sum.Jobs/200, true)
	equal(w, "unfinished cards", sum.UnfinishedCards, 0)
	equal(w, "tools ran", sum.Effects > 0, true)
	// One send is in the air in each chat at most.
	equal(w, "a kill repeats one part per Telegram chat at most", sum.RepeatedTelegramParts <= *crashKills*streamsPerChannel, true)
}
