<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="com.example.SessionTest" tests="1" skipped="0" failures="0" errors="0" timestamp="2026-12-01T14:02:32" hostname="build" time="0.3">
  <properties/>
  <testcase name="S1 stays logged in()" classname="com.example.SessionTest" time="0.3">
    <flakyFailure message="timed out" type="java.util.concurrent.TimeoutException"/>
  </testcase>
</testsuite>
