"""One line for each class of the `work` corpora. A model wrote them from the names, before any run."""

DESCRIPTIONS = {
    "airline_complaints": {
        "bad_flight": "the flight itself was unpleasant: seats, wifi, food or the plane",
        "cancelled_flight": "the flight was cancelled, and the passenger must be rebooked",
        "cant_tell": "a general complaint that gives no clear reason",
        "customer_service_issue": (
            "poor or slow customer service, such as waiting on hold or getting no reply"
        ),
        "damaged_luggage": "a bag or its contents arrived broken or damaged",
        "flight_attendant_complaints": "a flight attendant or a gate agent was rude or unhelpful",
        "flight_booking_problems": "trouble booking, changing or paying for a ticket on the website or app",
        "late_flight": "the flight is delayed, or a delay made the passenger miss a connection",
        "longlines": "long queues at check-in, security or boarding",
        "lost_luggage": "a bag is lost, missing or has not arrived",
    },
    "airline_sentiment": {
        "negative": "a complaint: the customer is angry or disappointed with the airline",
        "neutral": "a plain question or a statement of fact, without feeling",
        "positive": "praise or thanks: the customer is happy with the airline",
    },
    "github_issues": {
        "bug": "something is broken: a crash, an error or wrong behaviour, with steps to reproduce it",
        "feature": "a request or proposal to add a new feature or to improve one",
        "question": "the author asks how to do something, or for help to understand it",
    },
    "hate_platforms": {
        "hate": "hate speech that attacks or insults people for their race, religion, gender or origin",
        "not_hate": "an ordinary remark or conversation that attacks no group of people",
    },
    "emotion_genres": {
        "anger": "the writer is angry, furious or annoyed at someone",
        "disgust": "the writer is disgusted or revolted by something gross",
        "fear": "the writer is afraid, scared or worried about a danger",
        "joy": "the writer is happy, glad or delighted",
        "sadness": "the writer is sad, grieving or lonely",
    },
    "youtube_spam": {
        "ham": "a genuine comment on the song, the singer or the video",
        "spam": "an advertisement that asks people to subscribe, follow a link or check out a channel",
    },
    "tech_debt_comments": {
        "debt": "the comment admits a hack, a workaround, a to-do or code that needs fixing",
        "no_debt": "the comment only describes what the code does",
    },
}
