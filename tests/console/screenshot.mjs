// Remakes docs/console.png.

import { fileURLToPath } from "node:url";

import { shop } from "./shop.mjs";
import { launch } from "./stage.mjs";

const browser = await launch();
const { project } = await shop();
try {
  const page = await project.signIn(browser, "reviewer-1", { viewport: { width: 1360, height: 1000 } });
  await page.locator("[data-state=live]").waitFor();
  await page.locator("#tabs a[href='/runs'] .count").waitFor();
  await page.screenshot({ path: fileURLToPath(new URL("../../docs/console.png", import.meta.url)) });
} finally {
  await project.close();
  await browser.close();
}
