#include "tokendraw/head.h"

namespace tokendraw {

// Any text would give exact steps. Varied text gives a screen that suits more of them.
std::string_view calibration_text() {
  return R"text(The ferry left the harbour an hour late, and by then the rain had turned to sleet. Mara stood at the rail with her brother's coat over her shoulders, counting the lights along the shore until there were none left. "You could still write to him," said the old woman beside her. "I did," Mara answered. "That is why I'm on this boat."

How do vaccines work? A vaccine shows the immune system a harmless part of a pathogen, such as a protein from its surface. Cells called lymphocytes learn to recognise it, and some of them remain for years. When the real infection arrives, the body responds within days rather than weeks.

User: My sourdough keeps coming out dense. What am I doing wrong?
Assistant: There are three likely causes:

1. **A weak starter.** It should double within six hours of feeding.
2. **Too short a rise.** Wait until the dough has grown by about half.
3. **A cool oven.** Preheat it to 250 °C, and cover the loaf for the first 20 minutes.

WASHINGTON, March 12 - The central bank held interest rates at 4.25% on Wednesday, citing slower hiring and a fall in energy prices. Shares rose 1.8 percent, while the dollar weakened against the euro. Critics in Congress said that the decision would do little for families who are struggling to pay their rent.

def merge_intervals(intervals: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return the union of the given closed intervals, sorted by start."""
    merged = []
    for start, end in sorted(intervals):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged

#include <stdlib.h>

static struct node *list_push(struct node *head, const char *name, size_t len) {
    struct node *item = calloc(1, sizeof(*item));
    if (item == NULL) {
        fprintf(stderr, "error: out of memory (%zu bytes)\n", len);
        return NULL;
    }
    item->next = head;  // the caller owns the list
    return item;
}

const response = await fetch(`/api/users/${id}`, { method: "POST", body: JSON.stringify(form) });
SELECT name, COUNT(*) AS total FROM orders WHERE created_at > '2021-06-30' GROUP BY name;
{"id": 7031, "status": "shipped", "items": [{"sku": "A-17", "price": 12.99}], "gift": false}
<div class="card"><a href="/docs/index.html">Read the guide</a></div>

To install the package, open a terminal and run the setup script. If the configuration file does not exist, the function raises an exception; otherwise it returns an object whose attributes can be modified. By default, arguments are passed as strings.

Let $f(x) = x^2 - 5x + 6$. Since $f(x) = (x - 2)(x - 3)$, the roots are 2 and 3, and the minimum is $-\frac{1}{4}$. Wait, let me check that again: at x = 2.5 we get 6.25 - 12.5 + 6 = -0.25. So the answer is correct.

The Ottoman Empire captured Constantinople in 1453, after a siege of seven weeks. Historians often treat this event as the end of the Middle Ages, although trade between Venice and the city soon resumed. Today Istanbul has a population of more than fifteen million.

omg that game last night!! can't believe they scored in the 93rd minute, honestly the best season we've had. anyone got tickets for saturday?

The tenant shall not assign this agreement without the prior written consent of the landlord. Patients who received the higher dose (n = 214) reported fewer symptoms than the control group, but the difference was not statistically significant.

Le marché ouvre tous les samedis matin, et les habitants du village viennent y acheter du fromage et des légumes. Nach dem langen Winter freuten sich die Kinder darauf, endlich wieder im Garten zu spielen. El gobierno anunció ayer nuevas medidas para reducir el precio de la vivienda en las grandes ciudades. Вчера вечером мы долго гуляли по городу и говорили о книгах. 今天的天气很好，我们打算下午去公园散步，然后一起吃晚饭。人工智能正在改变许多行业的工作方式。駅の近くに新しい図書館ができたので、週末に行ってみようと思います。 오늘은 친구와 함께 영화를 보러 갔습니다. ذهب الطالب إلى المكتبة في الصباح.
)text";
}

}  // namespace tokendraw
