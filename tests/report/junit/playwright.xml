<testsuites id="" name="" tests="8" failures="1" skipped="2" errors="2" time="3.2438029999999998">
<testsuite name="checkout.spec.js" timestamp="2027-01-02T07:18:49.880Z" hostname="chromium" tests="4" failures="0" skipped="1" time="0.049" errors="1">
<testcase name="checkout › S1 pays with a card" classname="checkout.spec.js" time="0.006">
</testcase>
<testcase name="checkout › S2 refuses an expired coupon" classname="checkout.spec.js" time="0.026">
</testcase>
<testcase name="checkout › S3 pays with a gift card" classname="checkout.spec.js">
<properties>
<property name="skip" value="">
</property>
</properties>
<skipped>
</skipped>
</testcase>
<testcase name="checkout › shows the total" classname="checkout.spec.js" time="0.017">
<system-out>
<![CDATA[
[[ATTACHMENT|test-results/checkout-checkout-shows-the-total-chromium/error-context.md]]
]]>
</system-out>
<error message="The total is missing" type="Error">
<![CDATA[  [chromium] › checkout.spec.js:6:3 › checkout › shows the total ───────────────────────────────────

    Error: The total is missing

      4 |   test("S2 refuses an expired coupon", async ({}, info) => { expect(info.project.name).toBe("chromium"); });
      5 |   test.skip("S3 pays with a gift card", async () => {});
    > 6 |   test("shows the total", async () => { throw new Error("The total is missing"); });
        |                                               ^
      7 | });
      8 |
        at checkout.spec.js:6:47

    Error Context: test-results/checkout-checkout-shows-the-total-chromium/error-context.md
]]>
</error>
</testcase>
</testsuite>
<testsuite name="checkout.spec.js" timestamp="2027-01-02T07:18:49.880Z" hostname="firefox" tests="4" failures="1" skipped="1" time="0.062" errors="1">
<testcase name="checkout › S1 pays with a card" classname="checkout.spec.js" time="0.007">
</testcase>
<testcase name="checkout › S2 refuses an expired coupon" classname="checkout.spec.js" time="0.049">
<system-out>
<![CDATA[
[[ATTACHMENT|test-results/checkout-checkout-S2-refuses-an-expired-coupon-firefox/error-context.md]]
]]>
</system-out>
<failure message="expect(received).toBe(expected) // Object.is equality" type="expect.toBe">
<![CDATA[  [firefox] › checkout.spec.js:4:3 › checkout › S2 refuses an expired coupon ───────────────────────

    Error: expect(received).toBe(expected) // Object.is equality

    Expected: "chromium"
    Received: "firefox"

      2 | test.describe("checkout", () => {
      3 |   test("S1 pays with a card", async () => { expect(200).toBe(200); });
    > 4 |   test("S2 refuses an expired coupon", async ({}, info) => { expect(info.project.name).toBe("chromium"); });
        |                                                                                        ^
      5 |   test.skip("S3 pays with a gift card", async () => {});
      6 |   test("shows the total", async () => { throw new Error("The total is missing"); });
      7 | });
        at checkout.spec.js:4:88

    Error Context: test-results/checkout-checkout-S2-refuses-an-expired-coupon-firefox/error-context.md
]]>
</failure>
</testcase>
<testcase name="checkout › S3 pays with a gift card" classname="checkout.spec.js">
<properties>
<property name="skip" value="">
</property>
</properties>
<skipped>
</skipped>
</testcase>
<testcase name="checkout › shows the total" classname="checkout.spec.js" time="0.006">
<system-out>
<![CDATA[
[[ATTACHMENT|test-results/checkout-checkout-shows-the-total-firefox/error-context.md]]
]]>
</system-out>
<error message="The total is missing" type="Error">
<![CDATA[  [firefox] › checkout.spec.js:6:3 › checkout › shows the total ────────────────────────────────────

    Error: The total is missing

      4 |   test("S2 refuses an expired coupon", async ({}, info) => { expect(info.project.name).toBe("chromium"); });
      5 |   test.skip("S3 pays with a gift card", async () => {});
    > 6 |   test("shows the total", async () => { throw new Error("The total is missing"); });
        |                                               ^
      7 | });
      8 |
        at checkout.spec.js:6:47

    Error Context: test-results/checkout-checkout-shows-the-total-firefox/error-context.md
]]>
</error>
</testcase>
</testsuite>
</testsuites>