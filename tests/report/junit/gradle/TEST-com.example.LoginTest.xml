<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="com.example.LoginTest" tests="4" skipped="1" failures="1" errors="0" timestamp="2026-12-01T14:02:31" hostname="build" time="0.41">
  <properties/>
  <testcase name="testS1LogsIn()" classname="com.example.LoginTest" time="0.1"/>
  <testcase name="s2_wrongPassword()" classname="com.example.LoginTest" time="0.1">
    <failure message="org.opentest4j.AssertionFailedError: expected: &lt;401&gt; but was: &lt;500&gt;" type="org.opentest4j.AssertionFailedError">org.opentest4j.AssertionFailedError: expected: &lt;401&gt; but was: &lt;500&gt;
	at app//com.example.LoginTest.s2_wrongPassword(LoginTest.kt:31)
</failure>
  </testcase>
  <testcase name="S3 uses biometrics()" classname="com.example.LoginTest" time="0.0">
    <skipped/>
  </testcase>
  <testcase name="worksOnIOS17()" classname="com.example.LoginTest" time="0.2"/>
  <system-out><![CDATA[]]></system-out>
  <system-err><![CDATA[]]></system-err>
</testsuite>
